// SPDX-License-Identifier: GPL-2.0
/*
 * Linked into a workload with --wrap=malloc,--wrap=calloc, this keeps it from outrunning uprobes,
 * however long the tracer is kept off its CPU. After each batch of allocations, every thread waits
 * until the tracer sleeps, which it does only once it has emptied its rings.
 *
 * The tracer is the parent process, unless TRACER_STAT names another's /proc/PID/stat.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef BATCH
#define BATCH 500
#endif

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *paced_malloc(size_t size) __asm__("__wrap_malloc");
void *paced_calloc(size_t count, size_t size) __asm__("__wrap_calloc");

static bool is_tracer_busy(void)
{
	char path[64], line[256] = "";
	const char *state;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/stat", getppid());
	fd = open(getenv("TRACER_STAT") ?: path, O_RDONLY);
	state = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
	close(fd);
	return state && strchr("RD", state[2]);
}

static __attribute__((noinline)) void pace(void)
{
	static _Atomic long made;
	int saved_errno = errno;

	if (++made > BATCH) {
		while (made > BATCH && is_tracer_busy())
			usleep(1000);
		made = 0;
	}
	errno = saved_errno;
}

void *paced_malloc(size_t size)
{
	pace();
	return real_malloc(size);
}

void *paced_calloc(size_t count, size_t size)
{
	pace();
	return real_calloc(count, size);
}
