// SPDX-License-Identifier: GPL-2.0
/*
 * The baseline for the cost of tracing: has the kernel write kmalloc samples with stacks, and
 * kfree samples, on every CPU while a command runs, and discards them unread.
 *
 *   null-reader COMMAND...
 */
#include <linux/perf_event.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probes/tracefs.h"
#include "util/slurp.h"

#define RING_BYTES (512 << 10)
#define MAX_CPUS 1024
#define USUAL_FIELDS \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_RAW)

static void check(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static int open_event(const struct tracefs *tracefs, const char *name, int cpu, uint64_t fields)
{
	char *id = slurp(tracefs->fd, NULL, "events/kmem/%s/id", name);
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
		.config = id ? strtoull(id, NULL, 10) : 0,
		.sample_period = 1,
		.sample_type = fields,
		.exclude_callchain_user = 1,
		.watermark = 1,
		.wakeup_watermark = RING_BYTES / 2,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	check(fd >= 0, name);
	free(id);
	return fd;
}

int main(int argc, char **argv)
{
	static struct perf_event_mmap_page *rings[MAX_CPUS];
	static struct pollfd fds[MAX_CPUS];
	int cpus = (int)sysconf(_SC_NPROCESSORS_ONLN), status;
	struct tracefs tracefs;
	struct error error;
	pid_t child;

	if (argc < 2 || cpus > MAX_CPUS)
		return 2;
	check(!tracefs_open(&tracefs, &error), "tracefs");
	for (int cpu = 0; cpu < cpus; cpu++) {
		int allocs =
			open_event(&tracefs, "kmalloc", cpu, USUAL_FIELDS | PERF_SAMPLE_CALLCHAIN);
		int frees = open_event(&tracefs, "kfree", cpu, USUAL_FIELDS);

		rings[cpu] = mmap(NULL, RING_BYTES + getpagesize(), PROT_READ | PROT_WRITE,
				  MAP_SHARED, allocs, 0);
		check(rings[cpu] != MAP_FAILED, "mmap");
		check(!ioctl(frees, PERF_EVENT_IOC_SET_OUTPUT, allocs), "set output");
		fds[cpu] = (struct pollfd){ .fd = allocs, .events = POLLIN };
	}

	child = fork();
	check(child >= 0, "fork");
	if (child == 0)
		check(!execvp(argv[1], argv + 1), argv[1]);
	while (waitpid(child, &status, WNOHANG) == 0) {
		poll(fds, (nfds_t)cpus, 50);
		for (int cpu = 0; cpu < cpus; cpu++) {
			uint64_t head = __atomic_load_n(&rings[cpu]->data_head, __ATOMIC_ACQUIRE);

			__atomic_store_n(&rings[cpu]->data_tail, head, __ATOMIC_RELEASE);
		}
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
