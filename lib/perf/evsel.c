// SPDX-License-Identifier: GPL-2.0
/*
 * Wraps libperf, through its public API alone: its private layouts change with the kernel that it
 * was built from. That API gives no descriptor, so we find the one that has the event's id.
 */
#include "evsel.h"

/* Since Linux 7.2, the headers of libperf use FILE, and do not include this. */
#include <stdio.h>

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

/* libperf copies its own struct perf_event_attr, which may be longer than ours. */
union padded_attr {
	struct perf_event_attr attr;
	char bytes[4096]; /* the kernel takes no more than a page */
};

struct evsel {
	struct perf_evsel *evsel;
	int fd; /* libperf closes it */
	uint64_t id;
};

static int discard_message(enum libperf_print_level level UNUSED, const char *format UNUSED,
			   va_list arguments UNUSED)
{
	return 0;
}

int evsel_fd(const struct evsel *evsel)
{
	return evsel->fd;
}

uint64_t evsel_id(const struct evsel *evsel)
{
	return evsel->id;
}

static int control(const struct evsel *evsel, unsigned long request, uintptr_t argument)
{
	return ioctl(evsel_fd(evsel), request, argument) ? error_from_errno() : 0;
}

static bool is_descriptor_of(const struct evsel *evsel, int fd)
{
	uint64_t id;

	return !ioctl(fd, PERF_EVENT_IOC_ID, &id) && id == evsel->id;
}

/* `likely` was the lowest free descriptor, unless another thread has opened or closed one since. */
static int find_descriptor(struct evsel *evsel, int likely)
{
	struct perf_counts_values values;
	int err = perf_evsel__read(evsel->evsel, 0, 0, &values);

	evsel->id = values.id;
	evsel->fd = likely;
	if (err || is_descriptor_of(evsel, likely))
		return err;
	for (evsel->fd = 0; evsel->fd < getdtablesize(); evsel->fd++) {
		if (is_descriptor_of(evsel, evsel->fd))
			return 0;
	}
	return -EBADF;
}

/* libperf passes no flags, so we open this one ourselves, and put it in place of libperf's. */
static int move_to_cgroup(struct evsel *evsel, struct evsel_place place)
{
	int fd = (int)syscall(SYS_perf_event_open, perf_evsel__attr(evsel->evsel), place.cgroup_fd,
			      place.cpu, -1, PERF_FLAG_PID_CGROUP);
	int err = fd < 0 || dup2(fd, evsel->fd) < 0 ? error_from_errno() : 0;

	close_if_open(fd);
	return err ?: control(evsel, PERF_EVENT_IOC_ID, (uintptr_t)&evsel->id);
}

static int open_evsel(struct evsel *evsel, struct evsel_place place)
{
	struct perf_thread_map *threads = perf_thread_map__new_dummy();
	struct perf_cpu_map *cpus;
	char cpu[16];
	int err = -ENOMEM, lowest_free = dup(STDERR_FILENO);

	close_if_open(lowest_free);
	snprintf(cpu, sizeof(cpu), "%d", place.cpu);
	cpus = perf_cpu_map__new(cpu);
	if (threads && cpus) {
		perf_thread_map__set_pid(threads, 0, place.tid ? place.tid : -1);
		err = perf_evsel__open(evsel->evsel, cpus, threads);
	}
	perf_thread_map__put(threads);
	perf_cpu_map__put(cpus);
	return err ?: find_descriptor(evsel, lowest_free);
}

int evsel_open(struct evsel **result, struct perf_event_attr *attr, struct evsel_place place)
{
	struct evsel *evsel = calloc(1, sizeof(*evsel));
	union padded_attr padded = { .bytes = "" };
	int err = -ENOMEM;

	libperf_init(discard_message);
	padded.attr = *attr;
	padded.attr.size = sizeof(*attr);
	padded.attr.read_format |= PERF_FORMAT_ID;
	if (evsel)
		evsel->evsel = perf_evsel__new(&padded.attr);
	if (evsel && evsel->evsel)
		err = open_evsel(evsel, place);
	if (!err && place.cgroup_fd >= 0)
		err = move_to_cgroup(evsel, place);
	if (!err)
		fcntl(evsel->fd, F_SETFD, FD_CLOEXEC);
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

static int paranoid_level(void)
{
	return (int)slurp_number("/proc/sys/kernel/perf_event_paranoid", 2);
}

/* The levels above 2 come from a patch in Debian and Ubuntu, which ignores CAP_PERFMON. */
const char *evsel_capability(void)
{
	return paranoid_level() > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON";
}

int evsel_explain(int failure, const char *event, struct error *error)
{
	error_write(error, false, "cannot open %s: %s\n  ", event, strerror(-failure));
	if (failure == -EACCES || failure == -EPERM)
		error_append(
			error,
			"tracing needs root, or %s, or kernel.perf_event_paranoid=-1 (it is %d)\n"
			"  a container must also allow the system call perf_event_open",
			evsel_capability(), paranoid_level());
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

bool evsel_has_bpf_program(const struct evsel *evsel)
{
	struct perf_event_query_bpf query = { 0 };

	/* With no room for their ids, the kernel only counts the programs. */
	control(evsel, PERF_EVENT_IOC_QUERY_BPF, (uintptr_t)&query);
	return query.prog_cnt > 0;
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
