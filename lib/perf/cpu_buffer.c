/*
 * The lanes of a stream: a ring for each CPU, as large as may be locked, through CPUs going offline
 * and coming back. A dummy event owns each ring, so rings outlive the threads that fill them.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "evlist_internal.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define USUAL_RING_BYTES (16 * MIB)
#define ALL_RINGS_SHARE_OF_RAM 64
#define SMALLEST_RING_PAGES 16
#define COARSEST_CLOCK (11 * MILLISECOND)

struct perf_event_attr stream_base_attr(const struct stream *stream)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_period = 1,
		.sample_type = SAMPLE_ALWAYS,
		.read_format = stream->read_format,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

static struct counter_place whole_cpu(int cpu)
{
	return (struct counter_place){ .cpu = cpu, .cgroup_fd = -1 };
}

void lane_close_ring(struct lane *lane)
{
	counter_close(lane->heartbeat);
	counter_close(lane->owner);
	ring_release(&lane->ring);
	lane->heartbeat = lane->owner = NULL;
}

static int open_heartbeat(const struct stream *stream, struct lane *lane)
{
	struct perf_event_attr attr = stream_base_attr(stream);

	return counter_open(&lane->heartbeat, &attr, whole_cpu(lane->cpu));
}

/* -ENODEV if the CPU is offline, and -ENOBUFS if the ring is too large. */
static int open_ring(struct stream *stream, struct lane *lane)
{
	uint64_t bytes = stream->ring_pages * (uint64_t)getpagesize();
	struct perf_event_attr attr = stream_base_attr(stream);
	struct epoll_event watch = { .events = EPOLLIN };
	struct perf_event_mmap_page *control;
	int err;

	attr.watermark = 1;
	attr.wakeup_watermark = (uint32_t)MAX(bytes * stream->options.watermark / 100, 1);
	err = counter_open(&lane->owner, &attr, whole_cpu(lane->cpu));
	if (!err && counter_map(lane->owner, stream->ring_pages, &control))
		err = -ENOBUFS;
	if (!err)
		err = ring_init(&lane->ring, control);
	if (!err && epoll_ctl(stream->epoll_fd, EPOLL_CTL_ADD, counter_fd(lane->owner), &watch))
		err = error_from_errno();
	if (!err)
		err = open_heartbeat(stream, lane);
	if (err)
		lane_close_ring(lane);
	return err;
}

static int open_all_rings(struct stream *stream)
{
	int err = 0;

	for (size_t i = 0; i < stream->lane_count && !err; i++) {
		stream->lanes[i].alive_at = stream->lanes[i].last_time = clock_now();
		err = open_ring(stream, &stream->lanes[i]);
		if (err == -ENODEV)
			err = 0;
	}
	for (size_t i = 0; i < stream->lane_count && err; i++)
		lane_close_ring(&stream->lanes[i]);
	return err;
}

static size_t usual_ring_pages(const struct stream *stream)
{
	size_t share = (size_t)sysconf(_SC_PHYS_PAGES) / ALL_RINGS_SHARE_OF_RAM /
		       (size_t)sysconf(_SC_NPROCESSORS_ONLN);
	size_t wanted = stream->options.ring_bytes_wanted ? stream->options.ring_bytes_wanted :
							    USUAL_RING_BYTES;
	size_t pages = SMALLEST_RING_PAGES;

	while (2 * pages <= MIN(share, wanted / (size_t)getpagesize()))
		pages *= 2;
	return pages;
}

/* The limits are those of a user, a process and a sysctl together, so the way to know is to try. */
static int size_rings(struct stream *stream, struct error *error)
{
	bool fixed = stream->options.ring_pages != 0;
	int err;

	stream->ring_pages = fixed ? stream->options.ring_pages : usual_ring_pages(stream);
	err = open_all_rings(stream);
	if (err == -EINVAL) {
		/* Before 6.0, a counter cannot say what it has lost. */
		stream->read_format &= ~(uint64_t)COUNTER_READ_LOST;
		err = open_all_rings(stream);
	}
	while (err == -ENOBUFS && !fixed && stream->ring_pages > SMALLEST_RING_PAGES) {
		stream->ring_pages /= 2;
		err = open_all_rings(stream);
	}
	if (err == -ENOBUFS)
		return error_set(
			error, err,
			"cannot lock a ring of %s for each CPU\n"
			"  %sraise \"ulimit -l\" or \"ulimit -v\", or run with CAP_IPC_LOCK",
			units_size((int64_t)stream->ring_pages * getpagesize()).text,
			fixed ? "lower or leave out -m, " : "");
	return err ? counter_explain(err, "a perf event", error) : 0;
}

static int make_lanes(struct stream *stream, struct error *error)
{
	struct id_list cpus = { 0 };
	int err = cpus_list(&cpus, "possible", error);

	if (!err) {
		stream->lanes = calloc(cpus.count, sizeof(*stream->lanes));
		err = stream->lanes ? merge_reset(&stream->merge, cpus.count) : -ENOMEM;
	}
	for (; !err && stream->lane_count < cpus.count; stream->lane_count++)
		stream->lanes[stream->lane_count].cpu = (uint16_t)cpus.ids[stream->lane_count];
	id_list_release(&cpus);
	return err;
}

int lanes_open(struct stream *stream, struct error *error)
{
	int err = make_lanes(stream, error);

	return err ? err : size_rings(stream, error);
}

static bool heart_beats(struct counter *heartbeat)
{
	struct counter_reading first, later;

	if (counter_read(heartbeat, &first) || counter_read(heartbeat, &later))
		return false;
	if (later.time_enabled == first.time_enabled) {
		clock_sleep(COARSEST_CLOCK);
		counter_read(heartbeat, &later);
	}
	return later.time_enabled != first.time_enabled;
}

int lane_revive(struct stream *stream, struct lane *lane)
{
	bool is_new = !lane->owner;
	int err;

	if (lane->heartbeat && heart_beats(lane->heartbeat))
		return 0;
	counter_close(lane->heartbeat);
	lane->heartbeat = NULL;
	err = is_new ? open_ring(stream, lane) : open_heartbeat(stream, lane);
	if (err)
		return err == -ENODEV ? 0 : err;

	/* The counters of threads live on, wherever their threads can run. */
	stream->may_duplicate = true;
	for (struct subscription *each = stream->subscriptions; each && !err; each = each->next) {
		if (!is_new && feeds_follow_threads(stream, each))
			continue;
		feeds_close(lane, each);
		err = feeds_open(stream, lane, each, 0);
	}
	return err ? err : 1;
}
