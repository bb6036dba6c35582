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

/* The internal headers depend on the kernel's own, which are not installed. */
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

struct evsel {
	struct perf_evsel *evsel;
	uint64_t id;
};

static int discard_message(enum libperf_print_level level UNUSED, const char *format UNUSED,
			   va_list arguments UNUSED)
{
	return 0;
}

static int *descriptor_of(const struct evsel *evsel)
{
	return ((struct descriptor_table *)(void *)evsel->evsel->fd)->fds;
}

int evsel_fd(const struct evsel *evsel)
{
	return *descriptor_of(evsel);
}

uint64_t evsel_id(const struct evsel *evsel)
{
	return evsel->id;
}

static int control(const struct evsel *evsel, unsigned long request, uintptr_t argument)
{
	return ioctl(evsel_fd(evsel), request, argument) ? error_from_errno() : 0;
}

/* libperf passes no flags, so we open this one ourselves, and put it in its evsel's place. */
static int move_to_cgroup(struct evsel *evsel, struct evsel_place place)
{
	int fd = (int)syscall(SYS_perf_event_open, perf_evsel__attr(evsel->evsel), place.cgroup_fd,
			      place.cpu, -1, PERF_FLAG_PID_CGROUP);

	if (fd < 0)
		return error_from_errno();
	close(evsel_fd(evsel));
	*descriptor_of(evsel) = fd;
	return 0;
}

static int open_evsel(struct evsel *evsel, struct evsel_place place)
{
	struct perf_thread_map *threads = perf_thread_map__new_dummy();
	struct perf_cpu_map *cpus;
	char cpu[16];
	int err = -ENOMEM;

	snprintf(cpu, sizeof(cpu), "%d", place.cpu);
	cpus = perf_cpu_map__new(cpu);
	if (threads && cpus) {
		perf_thread_map__set_pid(threads, 0, place.tid ? place.tid : -1);
		err = perf_evsel__open(evsel->evsel, cpus, threads);
	}
	perf_thread_map__put(threads);
	perf_cpu_map__put(cpus);
	return err;
}

int evsel_open(struct evsel **result, struct perf_event_attr *attr, struct evsel_place place)
{
	struct evsel *evsel = calloc(1, sizeof(*evsel));
	int err = -ENOMEM;

	libperf_init(discard_message);
	attr->size = sizeof(*attr);
	if (evsel)
		evsel->evsel = perf_evsel__new(attr);
	if (evsel && evsel->evsel)
		err = open_evsel(evsel, place);
	if (!err && place.cgroup_fd >= 0)
		err = move_to_cgroup(evsel, place);
	if (!err) {
		fcntl(evsel_fd(evsel), F_SETFD, FD_CLOEXEC);
		err = control(evsel, PERF_EVENT_IOC_ID, (uintptr_t)&evsel->id);
	}
	if (err)
		evsel_close(evsel);
	*result = err ? NULL : evsel;
	return err;
}

void evsel_close(struct evsel *evsel)
{
	if (evsel && evsel->evsel) {
		perf_evsel__munmap(evsel->evsel);
		perf_evsel__close(evsel->evsel);
		perf_evsel__delete(evsel->evsel);
	}
	free(evsel);
}

int evsel_explain(int failure, const char *event, struct error *error)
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

int evsel_map(struct evsel *evsel, size_t pages, struct perf_event_mmap_page **control_page)
{
	if (perf_evsel__mmap(evsel->evsel, (int)pages))
		return error_from_errno();
	*control_page = perf_evsel__mmap_base(evsel->evsel, 0, 0);
	return 0;
}

int evsel_redirect(struct evsel *evsel, const struct evsel *owner)
{
	return control(evsel, PERF_EVENT_IOC_SET_OUTPUT, (uintptr_t)evsel_fd(owner));
}

int evsel_filter(struct evsel *evsel, const char *filter)
{
	return control(evsel, PERF_EVENT_IOC_SET_FILTER, (uintptr_t)filter);
}

int evsel_enable(struct evsel *evsel)
{
	return perf_evsel__enable(evsel->evsel) ? error_from_errno() : 0;
}

int evsel_disable(struct evsel *evsel)
{
	return perf_evsel__disable(evsel->evsel) ? error_from_errno() : 0;
}

int evsel_read(struct evsel *evsel, struct evsel_reading *reading)
{
	struct perf_counts_values values;
	int err = perf_evsel__read(evsel->evsel, 0, 0, &values);

	*reading = (struct evsel_reading){ values.ena, values.lost };
	return err;
}
