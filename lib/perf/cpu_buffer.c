// SPDX-License-Identifier: GPL-2.0
/*
 * Opens a ring for each CPU, as large as may be locked, and follows CPU hotplug. A dummy event owns
 * each ring, so rings outlive the threads that fill them.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "evlist_internal.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define DEFAULT_RING_BYTES (16 * MIB)
#define ALL_RINGS_SHARE_OF_RAM 64
#define MIN_RING_PAGES 16
#define COARSEST_CLOCK (11 * MILLISECOND)

struct perf_event_attr evlist_base_attr(const struct evlist *evlist)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_period = 1,
		.sample_type = SAMPLE_ALWAYS,
		.read_format = evlist->read_format,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

static struct evsel_place whole_cpu(int cpu)
{
	return (struct evsel_place){ .cpu = cpu, .cgroup_fd = -1 };
}

void cpu_buffer_close_ring(struct cpu_buffer *buffer)
{
	evsel_close(buffer->sentinel);
	evsel_close(buffer->owner);
	ring_release(&buffer->ring);
	buffer->sentinel = buffer->owner = NULL;
}

static int open_sentinel(const struct evlist *evlist, struct cpu_buffer *buffer)
{
	struct perf_event_attr attr = evlist_base_attr(evlist);

	return evsel_open(&buffer->sentinel, &attr, whole_cpu(buffer->cpu));
}

/* Returns -ENODEV if the CPU is offline, and -ENOBUFS if the ring is too large. */
static int open_ring(struct evlist *evlist, struct cpu_buffer *buffer)
{
	uint64_t bytes = evlist->ring_pages * (uint64_t)getpagesize();
	struct perf_event_attr attr = evlist_base_attr(evlist);
	struct epoll_event watch = { .events = EPOLLIN };
	struct perf_event_mmap_page *control;
	int err;

	attr.watermark = 1;
	attr.wakeup_watermark = (uint32_t)MAX(bytes * evlist->options.watermark / 100, 1);
	err = evsel_open(&buffer->owner, &attr, whole_cpu(buffer->cpu));
	if (!err && evsel_map(buffer->owner, evlist->ring_pages, &control))
		err = -ENOBUFS;
	if (!err)
		err = ring_init(&buffer->ring, control);
	if (!err && epoll_ctl(evlist->epoll_fd, EPOLL_CTL_ADD, evsel_fd(buffer->owner), &watch))
		err = error_from_errno();
	if (!err)
		err = open_sentinel(evlist, buffer);
	if (err)
		cpu_buffer_close_ring(buffer);
	return err;
}

static int open_all_rings(struct evlist *evlist)
{
	int err = 0;

	for (size_t i = 0; i < evlist->buffer_count && !err; i++) {
		evlist->buffers[i].alive_at = evlist->buffers[i].last_time = clock_now();
		err = open_ring(evlist, &evlist->buffers[i]);
		if (err == -ENODEV)
			err = 0;
	}
	for (size_t i = 0; i < evlist->buffer_count && err; i++)
		cpu_buffer_close_ring(&evlist->buffers[i]);
	return err;
}

static size_t default_ring_pages(const struct evlist *evlist)
{
	size_t share = (size_t)sysconf(_SC_PHYS_PAGES) / ALL_RINGS_SHARE_OF_RAM /
		       (size_t)sysconf(_SC_NPROCESSORS_ONLN);
	size_t wanted = evlist->options.ring_bytes_wanted ? evlist->options.ring_bytes_wanted :
							    DEFAULT_RING_BYTES;
	size_t pages = MIN_RING_PAGES;

	while (2 * pages <= MIN(share, wanted / (size_t)getpagesize()))
		pages *= 2;
	return pages;
}

/* A user, a process and a sysctl each limit locked memory, so sizes are tried until one fits. */
static int size_rings(struct evlist *evlist, struct error *error)
{
	bool fixed = evlist->options.ring_pages != 0;
	int err;

	evlist->ring_pages = fixed ? evlist->options.ring_pages : default_ring_pages(evlist);
	err = open_all_rings(evlist);
	if (err == -EINVAL) {
		/* Before 6.0, there is no PERF_FORMAT_LOST. */
		evlist->read_format &= ~(uint64_t)EVSEL_READ_LOST;
		err = open_all_rings(evlist);
	}
	while (err == -ENOBUFS && !fixed && evlist->ring_pages > MIN_RING_PAGES) {
		evlist->ring_pages /= 2;
		err = open_all_rings(evlist);
	}
	if (err == -ENOBUFS)
		return error_set(
			error, err,
			"cannot lock a ring of %s for each CPU\n"
			"  %sraise \"ulimit -l\" or \"ulimit -v\", or run with CAP_IPC_LOCK",
			units_size((int64_t)evlist->ring_pages * getpagesize()).text,
			fixed ? "lower or leave out -m, " : "");
	return err ? evsel_explain(err, "a perf event", error) : 0;
}

int cpu_buffers_open(struct evlist *evlist, struct error *error)
{
	struct id_list cpus = { 0 };
	int err = cpus_list(&cpus, "possible", error);

	if (!err) {
		evlist->buffers = calloc(cpus.count, sizeof(*evlist->buffers));
		err = evlist->buffers ? merge_reset(&evlist->merge, cpus.count) : -ENOMEM;
	}
	for (; !err && evlist->buffer_count < cpus.count; evlist->buffer_count++)
		evlist->buffers[evlist->buffer_count].cpu =
			(uint16_t)cpus.ids[evlist->buffer_count];
	id_list_release(&cpus);
	return err ?: size_rings(evlist, error);
}

static bool is_running(struct evsel *sentinel)
{
	struct evsel_reading first, later;

	if (evsel_read(sentinel, &first) || evsel_read(sentinel, &later))
		return false;
	if (later.time_enabled == first.time_enabled) {
		clock_sleep(COARSEST_CLOCK);
		evsel_read(sentinel, &later);
	}
	return later.time_enabled != first.time_enabled;
}

int cpu_buffer_reopen(struct evlist *evlist, struct cpu_buffer *buffer)
{
	bool is_new = !buffer->owner;
	int err;

	if (buffer->sentinel && is_running(buffer->sentinel))
		return 0;
	evsel_close(buffer->sentinel);
	buffer->sentinel = NULL;
	err = is_new ? open_ring(evlist, buffer) : open_sentinel(evlist, buffer);
	if (err)
		return err == -ENODEV ? 0 : err;

	/* Per-thread events survive hotplug, so only the CPU-wide ones are reopened. */
	evlist->may_duplicate = true;
	for (struct evlist_event *each = evlist->events; each && !err; each = each->next) {
		if (!is_new && follows_threads(evlist, each))
			continue;
		event_fds_close(buffer, each);
		err = event_fds_open(evlist, buffer, each, 0);
	}
	return err ? err : 1;
}
