/*
 * Wraps libperf. Its public API has no descriptors, filters or cgroups, so this file, and no
 * other, looks inside an evsel.
 */
#include "evsel.h"

#include <fcntl.h>
#include <perf/core.h>
#include <perf/cpumap.h>
#include <perf/evsel.h>
#include <perf/threadmap.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/base.h"
#include "util/slurp.h"

/* The internal headers lean on the kernel's own, which are not installed. */
typedef uint64_t u64;
typedef uint32_t u32;
struct list_head {
	struct list_head *next, *prev;
};
struct hlist_node {
	struct hlist_node *next, **pprev;
};
#define __LIBPERF_INTERNAL_CPUMAP_H
#include <internal/evsel.h>

/* The start of libperf's struct xyarray, whose header cannot be included. */
struct descriptor_table {
	size_t row_size, entry_size, entries, max_x, max_y;
	_Alignas(8) int fds[];
};

struct counter {
	struct perf_evsel *evsel;
	uint64_t id;
};

static int stay_silent(enum libperf_print_level level UNUSED, const char *format UNUSED,
		       va_list arguments UNUSED)
{
	return 0;
}

static int *descriptor_of(const struct counter *counter)
{
	return ((struct descriptor_table *)(void *)counter->evsel->fd)->fds;
}

int counter_fd(const struct counter *counter)
{
	return *descriptor_of(counter);
}

uint64_t counter_id(const struct counter *counter)
{
	return counter->id;
}

static int control(const struct counter *counter, unsigned long request, uintptr_t argument)
{
	return ioctl(counter_fd(counter), request, argument) ? error_from_errno() : 0;
}

/* libperf passes no flags, so we open this one ourselves, and put it in its evsel's place. */
static int move_to_cgroup(struct counter *counter, struct counter_place place)
{
	int fd = (int)syscall(SYS_perf_event_open, perf_evsel__attr(counter->evsel),
			      place.cgroup_fd, place.cpu, -1, PERF_FLAG_PID_CGROUP);

	if (fd < 0)
		return error_from_errno();
	close(counter_fd(counter));
	*descriptor_of(counter) = fd;
	return 0;
}

static int open_evsel(struct counter *counter, struct counter_place place)
{
	struct perf_thread_map *threads = perf_thread_map__new_dummy();
	struct perf_cpu_map *cpus;
	char cpu[16];
	int err = -ENOMEM;

	snprintf(cpu, sizeof(cpu), "%d", place.cpu);
	cpus = perf_cpu_map__new(cpu);
	if (threads && cpus) {
		perf_thread_map__set_pid(threads, 0, place.tid ? place.tid : -1);
		err = perf_evsel__open(counter->evsel, cpus, threads);
	}
	perf_thread_map__put(threads);
	perf_cpu_map__put(cpus);
	return err;
}

int counter_open(struct counter **result, struct perf_event_attr *attr, struct counter_place place)
{
	struct counter *counter = calloc(1, sizeof(*counter));
	int err = -ENOMEM;

	libperf_init(stay_silent);
	attr->size = sizeof(*attr);
	if (counter)
		counter->evsel = perf_evsel__new(attr);
	if (counter && counter->evsel)
		err = open_evsel(counter, place);
	if (!err && place.cgroup_fd >= 0)
		err = move_to_cgroup(counter, place);
	if (!err) {
		fcntl(counter_fd(counter), F_SETFD, FD_CLOEXEC);
		err = control(counter, PERF_EVENT_IOC_ID, (uintptr_t)&counter->id);
	}
	if (err)
		counter_close(counter);
	*result = err ? NULL : counter;
	return err;
}

void counter_close(struct counter *counter)
{
	if (counter && counter->evsel) {
		perf_evsel__munmap(counter->evsel);
		perf_evsel__close(counter->evsel);
		perf_evsel__delete(counter->evsel);
	}
	free(counter);
}

int counter_explain(int failure, const char *event, struct error *error)
{
	error_write(error, false, "cannot open %s: %s\n  ", event, strerror(-failure));
	if (failure == -EACCES || failure == -EPERM)
		error_append(
			error,
			"tracing needs root, or CAP_PERFMON, or kernel.perf_event_paranoid=-1 (it is %d)\n"
			"  a container must also allow the system call perf_event_open",
			(int)slurp_number("/proc/sys/kernel/perf_event_paranoid", 2));
	else if (failure == -EMFILE || failure == -ENFILE)
		error_append(error, "each event takes a descriptor for each CPU and thread: "
				    "raise \"ulimit -n\", or use --cgroups");
	else if (failure == -ENOMEM)
		error_append(error, "raise \"ulimit -v\"");
	else if (failure == -EOVERFLOW)
		error_append(error, "lower max-stack, or raise kernel.perf_event_max_stack");
	else
		error_append(error, "\"perf-prof doctor\" shows what this machine allows");
	return failure;
}

int counter_map(struct counter *counter, size_t pages, struct perf_event_mmap_page **control_page)
{
	if (perf_evsel__mmap(counter->evsel, (int)pages))
		return error_from_errno();
	*control_page = perf_evsel__mmap_base(counter->evsel, 0, 0);
	return 0;
}

int counter_redirect(struct counter *counter, const struct counter *owner)
{
	return control(counter, PERF_EVENT_IOC_SET_OUTPUT, (uintptr_t)counter_fd(owner));
}

int counter_filter(struct counter *counter, const char *filter)
{
	return control(counter, PERF_EVENT_IOC_SET_FILTER, (uintptr_t)filter);
}

int counter_enable(struct counter *counter)
{
	return perf_evsel__enable(counter->evsel) ? error_from_errno() : 0;
}

int counter_disable(struct counter *counter)
{
	return perf_evsel__disable(counter->evsel) ? error_from_errno() : 0;
}

int counter_read(struct counter *counter, struct counter_reading *reading)
{
	struct perf_counts_values values;
	int err = perf_evsel__read(counter->evsel, 0, 0, &values);

	*reading = (struct counter_reading){ values.ena, values.lost };
	return err;
}
