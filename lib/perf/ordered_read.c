/*
 * Reads the rings of a stream in time order, and accounts for what they lose.
 *
 * We take the time, then look at every ring's head, and then deliver what is older than that time
 * less a little slack. A record is in its ring before its object can be used elsewhere, so nothing
 * that it could be confused with is still to come, and an idle ring holds nothing up.
 *
 * The kernel tells of a loss only ahead of a later record, and not what was lost. So whenever a
 * ring has been nearly full, its counters are asked as soon as its last record has been read.
 */
#include <sys/epoll.h>

#include "evlist_internal.h"
#include "util/base.h"
#include "util/clock.h"

#define SLACK (200 * MICROSECOND)
#define CPU_CHECK_PERIOD SECOND
#define PUBLISHED_SHARE 16 /* of a ring, at a time */
#define PREFETCH_BYTES 1024

static void publish(const struct stream *stream, struct lane *lane)
{
	if (ring_publish(&lane->ring) + stream->largest_record > lane->ring.size)
		lane->was_full = true;
}

/* Makes a gap of what has been lost and not yet delivered. False if that is nothing. */
static bool find_gap(const struct stream *stream, struct lane *lane, bool unannounced)
{
	struct losses lost;

	if (!feeds_count_losses(stream, lane, &lost)) {
		/* All we know is that the ring was full: take the worst of it. */
		lost.frees = MAX(lane->told, lane->delivered.frees + unannounced);
		lost.allocations = lost.frees != 0;
	}
	lane->gap = (struct event){
		.kind = EVENT_GAP,
		.time = lane->last_time,
		.cpu = lane->cpu,
		.gap = { clock_now(), lost.allocations - lane->delivered.allocations,
			 lost.frees - lane->delivered.frees },
	};
	lane->delivered = lost;
	return lane->gap.gap.allocations || lane->gap.gap.frees;
}

/* Readies what a lane delivers next, and returns its key. A gap has no record. */
static uint64_t load_next(struct stream *stream, struct lane *lane)
{
	const struct perf_event_header *record;

	for (; (record = lane->record = ring_peek(&lane->ring));
	     ring_advance(&lane->ring, record)) {
		if (record->type == PERF_RECORD_SAMPLE) {
			struct subscription *owner = table_get(&stream->by_id, sample_id(record));

			__builtin_prefetch((const char *)record + PREFETCH_BYTES);
			lane->subscription = owner;
			if (owner && sample_decode(record, &owner->layout, &lane->sample))
				return merge_key(lane->sample.time, owner->options.frees);
		} else if (record->type != PERF_RECORD_LOST) {
			return merge_key(record_time(record), true);
		} else {
			lane->told += record_lost_count(record);
			if (!find_gap(stream, lane, false))
				continue;
			ring_advance(&lane->ring, record);
			lane->record = NULL;
			return merge_key(lane->gap.time, true);
		}
	}
	publish(stream, lane);
	if (!lane->was_full)
		return MERGE_IDLE;
	lane->was_full = false;
	return find_gap(stream, lane, ring_kernel_head(&lane->ring) == lane->ring.tail) ?
		       merge_key(lane->gap.time, true) :
		       MERGE_IDLE;
}

/* The counters that report one hit do so one after another, unless an interrupt comes between. */
static bool is_duplicate(struct lane *lane)
{
	struct raw_record raw = lane->sample.raw;
	struct hit *last = &lane->hits[raw_interrupt_flags(raw) / RAW_IN_HARDIRQ];
	struct hit hit = {
		hash_bytes(raw.bytes, raw.size, 0) ^ (uintptr_t)lane->subscription->options.tag,
		sample_id(lane->record),
	};

	if (hit.hash == last->hash && hit.first_id != last->first_id)
		return true;
	*last = hit;
	return false;
}

static int deliver(struct stream *stream, struct lane *lane, const struct stream_handler *handler)
{
	const struct perf_event_header *record = lane->record;
	struct task_record task;
	int err = 0;

	if (!record)
		return handler->gap ? handler->gap(handler->context, &lane->gap) : 0;
	if (record->type == PERF_RECORD_SAMPLE) {
		lane->sample.cpu = lane->cpu;
		lane->sample.duplicate = stream->may_duplicate && is_duplicate(lane);
		lane->last_time = lane->sample.time;
		err = handler->sample(handler->context, lane->subscription->options.tag,
				      &lane->sample);
	} else if (task_record_decode(record, &task)) {
		err = stream_follow(stream, &task);
		if (!err && handler->task)
			err = handler->task(handler->context, &task);
	}
	ring_advance(&lane->ring, record);
	if (lane->ring.tail - lane->ring.published > lane->ring.size / PUBLISHED_SHARE)
		publish(stream, lane);
	return err;
}

static int check_cpus(struct stream *stream, const struct stream_handler *handler)
{
	int err = 0;

	stream->next_cpu_check = clock_now() + CPU_CHECK_PERIOD;
	for (size_t i = 0; i < stream->lane_count && !err; i++) {
		struct lane *lane = &stream->lanes[i];
		struct event gap = { .kind = EVENT_GAP, .time = lane->alive_at, .cpu = lane->cpu };

		lane->alive_at = clock_now();
		err = lane_revive(stream, lane);
		if (err <= 0)
			continue;
		notes_say(stream->options.notes,
			  "CPU %u has come online, and its first events were missed", lane->cpu);
		gap.gap.until = clock_now();
		gap.gap.frees = 1;
		gap.gap.allocations = stream->allocating;
		err = handler->gap ? handler->gap(handler->context, &gap) : 0;
	}
	return err;
}

bool stream_has_records(const struct stream *stream)
{
	for (size_t i = 0; i < stream->lane_count; i++) {
		const struct lane *lane = &stream->lanes[i];

		if (lane->ring.control && ring_kernel_head(&lane->ring) != lane->ring.tail)
			return true;
	}
	return false;
}

int stream_drain(struct stream *stream, bool settle, const struct stream_handler *handler)
{
	uint64_t now = clock_now(), horizon;
	struct epoll_event ignored[64];
	struct merge_entry first;
	int err = settle || now >= stream->next_cpu_check ? check_cpus(stream, handler) : 0;

	if (settle)
		clock_sleep(SLACK);
	/* Polling a ring is what clears its wake-up. */
	epoll_wait(stream->epoll_fd, ignored, ARRAY_SIZE(ignored), 0);
	horizon = merge_key(clock_now() - SLACK, false);

	for (size_t i = 0; i < stream->lane_count; i++) {
		if (stream->lanes[i].ring.control)
			ring_look(&stream->lanes[i].ring);
	}
	for (size_t i = 0; i < stream->lane_count; i++) {
		struct lane *lane = &stream->lanes[i];

		/* A lane that stopped at the last horizon has its next thing ready. */
		if (lane->ring.control && merge_key_of(&stream->merge, i) == MERGE_IDLE)
			merge_set(&stream->merge, i, load_next(stream, lane));
	}
	while (!err && (first = merge_first(&stream->merge)).key <= horizon) {
		struct lane *lane = &stream->lanes[first.ring];

		err = deliver(stream, lane, handler);
		merge_set(&stream->merge, first.ring, load_next(stream, lane));
	}
	for (size_t i = 0; i < stream->lane_count; i++) {
		if (stream->lanes[i].ring.control)
			publish(stream, &stream->lanes[i]);
	}
	return err;
}
