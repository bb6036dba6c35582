// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded into a real program, this loses one more block at every 100th malloc(). The file
 * $DRIP_COUNT.PID has their number, as 8 bytes. Each starts with the address of `dripped`.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int dripped;
static uint64_t *count;

/* A forked child has inherited its parent's lost blocks, and goes on from their number. */
static void map_count(void)
{
	uint64_t inherited = count ? *count : 0;
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s.%d", getenv("DRIP_COUNT"), getpid());
	fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0666);
	if (write(fd, &inherited, sizeof(inherited)) == sizeof(inherited))
		count = mmap(NULL, sizeof(*count), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

static __attribute__((constructor)) void start_counting(void)
{
	map_count();
	pthread_atfork(NULL, NULL, map_count);
}

void *malloc(size_t size)
{
	static void *(*next)(size_t size);
	static unsigned int calls;

	if (!next)
		next = dlsym(RTLD_NEXT, "malloc");
	if (count && ++calls % 100 == 0) {
		size_t room = size % 8192 + sizeof(int *);

		*(int **)memset(next(room), 0, room) = &dripped;
		++*count;
	}
	return next(size);
}
