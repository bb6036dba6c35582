// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the rings of an evlist in time order, and accounts for what they lose.
 *
 * We take the time, then look at every ring's head, and then deliver what is older than that time
 * less a little slack. A record is in its ring before its object can be used elsewhere, so nothing
 * that it could be confused with is still to come, and an idle ring holds nothing up.
 *
 * PERF_RECORD_LOST comes only ahead of a later record, and does not say which event lost. So after
 * a ring has been nearly full, each evsel's count of losses is read once the ring is empty.
 */
#include <sys/epoll.h>

#include "evlist_internal.h"
#include "util/base.h"
#include "util/clock.h"

#define SLACK (200 * MICROSECOND)
#define LATEST_SAMPLE SECOND /* by then, no sample of a closed event is left in a ring */
#define CPU_CHECK_PERIOD SECOND
#define PUBLISHED_SHARE 16 /* of a ring, at a time */
#define PREFETCH_BYTES 1024

static void publish(const struct evlist *evlist, struct cpu_buffer *buffer)
{
	if (ring_publish(&buffer->ring) + evlist->largest_record > buffer->ring.size)
		buffer->was_full = true;
}

/* Loads what has been lost and not yet delivered. Returns false if nothing has. */
static bool find_loss(const struct evlist *evlist, struct cpu_buffer *buffer, bool unreported)
{
	const uint64_t *delivered = buffer->delivered.counts;
	struct losses lost;

	if (!event_fds_count_losses(evlist, buffer, &lost)) {
		/* All we know is that the ring was full: assume the worst. */
		lost.counts[LOSS_MAJOR] =
			MAX(buffer->reported_lost, delivered[LOSS_MAJOR] + unreported);
		lost.counts[LOSS_MINOR] = lost.counts[LOSS_MAJOR] != 0;
	}
	buffer->loss = (struct evlist_loss){ buffer->last_time, clock_now(), .cpu = buffer->cpu };
	for (size_t i = 0; i < LOSS_CLASSES; i++)
		buffer->loss.counts[i] = lost.counts[i] - delivered[i];
	buffer->delivered = lost;
	return buffer->loss.counts[LOSS_MINOR] || buffer->loss.counts[LOSS_MAJOR];
}

/* Loads what a buffer delivers next, and returns its merge key. A loss has no record. */
static uint64_t load_next(struct evlist *evlist, struct cpu_buffer *buffer)
{
	const struct perf_event_header *record;

	for (; (record = buffer->record = ring_peek(&buffer->ring));
	     ring_advance(&buffer->ring, record)) {
		if (record->type == PERF_RECORD_SAMPLE) {
			struct evlist_event *owner = hashmap_get(&evlist->by_id, sample_id(record));

			__builtin_prefetch((const char *)record + PREFETCH_BYTES);
			buffer->event = owner;
			if (owner && sample_decode(record, &owner->layout, &buffer->sample))
				return merge_key(buffer->sample.time,
						 owner->options.priority != PRIORITY_NORMAL);
		} else if (record->type != PERF_RECORD_LOST) {
			return merge_key(record_time(record), true);
		} else {
			buffer->reported_lost += record_lost_count(record);
			if (!find_loss(evlist, buffer, false))
				continue;
			ring_advance(&buffer->ring, record);
			buffer->record = NULL;
			return merge_key(buffer->loss.since, true);
		}
	}
	publish(evlist, buffer);
	if (!buffer->was_full)
		return MERGE_IDLE;
	buffer->was_full = false;
	if (!find_loss(evlist, buffer, ring_kernel_head(&buffer->ring) == buffer->ring.tail))
		return MERGE_IDLE;
	return merge_key(buffer->loss.since, true);
}

/* The evsels that report one hit do so one after another, unless an interrupt comes between. */
static bool is_duplicate(struct cpu_buffer *buffer)
{
	struct raw_record raw = buffer->sample.raw;
	struct hit *last = &buffer->hits[raw_interrupt_flags(raw) / RAW_IN_HARDIRQ];
	struct hit hit = {
		hash_bytes(raw.bytes, raw.size, 0) ^ (uintptr_t)buffer->event->options.cookie,
		sample_id(buffer->record),
	};

	if (hit.hash == last->hash && hit.first_id != last->first_id)
		return true;
	*last = hit;
	return false;
}

static int deliver(struct evlist *evlist, struct cpu_buffer *buffer,
		   const struct evlist_handler *handler)
{
	const struct perf_event_header *record = buffer->record;
	struct task_record task;
	int err = 0;

	if (!record)
		return handler->lost ? handler->lost(handler->context, &buffer->loss) : 0;
	if (record->type == PERF_RECORD_SAMPLE) {
		buffer->sample.cpu = buffer->cpu;
		buffer->sample.duplicate = evlist->may_duplicate && is_duplicate(buffer);
		buffer->last_time = buffer->sample.time;
		err = handler->sample(handler->context, buffer->event->options.cookie,
				      &buffer->sample);
	} else if (task_record_decode(record, &task)) {
		err = evlist_follow(evlist, &task);
		if (!err && evlist->needs_anchors)
			err = no_swap_follow(evlist, &task, handler);
		if (!err && handler->task)
			err = handler->task(handler->context, &task);
	}
	ring_advance(&buffer->ring, record);
	if (buffer->ring.tail - buffer->ring.published > buffer->ring.size / PUBLISHED_SHARE)
		publish(evlist, buffer);
	return err;
}

static int check_cpus(struct evlist *evlist, const struct evlist_handler *handler)
{
	int err = 0;

	evlist->next_cpu_check = clock_now() + CPU_CHECK_PERIOD;
	for (size_t i = 0; i < evlist->buffer_count && !err; i++) {
		struct cpu_buffer *buffer = &evlist->buffers[i];
		struct evlist_loss loss = { buffer->alive_at, .cpu = buffer->cpu };

		buffer->alive_at = clock_now();
		err = cpu_buffer_reopen(evlist, buffer);
		if (err <= 0)
			continue;
		log_printf(evlist->options.notes,
			   "CPU %u has come online, and its first events were missed", buffer->cpu);
		loss.until = clock_now();
		loss.counts[LOSS_MAJOR] = 1;
		loss.counts[LOSS_MINOR] = evlist->enabled_from == PRIORITY_NORMAL;
		err = handler->lost ? handler->lost(handler->context, &loss) : 0;
	}
	return err;
}

bool evlist_has_records(const struct evlist *evlist)
{
	for (size_t i = 0; i < evlist->buffer_count; i++) {
		const struct cpu_buffer *buffer = &evlist->buffers[i];

		if (buffer->ring.control && ring_kernel_head(&buffer->ring) != buffer->ring.tail)
			return true;
	}
	return false;
}

int evlist_drain(struct evlist *evlist, bool flush, const struct evlist_handler *handler)
{
	uint64_t now = clock_now(), horizon;
	struct epoll_event ignored[64];
	struct merge_entry first;
	int err = flush || now >= evlist->next_cpu_check ? check_cpus(evlist, handler) : 0;

	if (!err)
		err = bpf_check(evlist, flush, handler);
	if (flush)
		clock_sleep(SLACK);
	/* Polling a ring is what clears its wake-up. */
	epoll_wait(evlist->epoll_fd, ignored, ARRAY_SIZE(ignored), 0);
	horizon = merge_key(clock_now() - SLACK, false);

	for (size_t i = 0; i < evlist->buffer_count; i++) {
		if (evlist->buffers[i].ring.control)
			ring_look(&evlist->buffers[i].ring);
	}
	for (size_t i = 0; i < evlist->buffer_count; i++) {
		struct cpu_buffer *buffer = &evlist->buffers[i];

		/* A buffer that stopped at the last horizon has its next record loaded. */
		if (buffer->ring.control && merge_key_of(&evlist->merge, i) == MERGE_IDLE)
			merge_set(&evlist->merge, i, load_next(evlist, buffer));
	}
	while (!err && (first = merge_first(&evlist->merge)).key <= horizon) {
		struct cpu_buffer *buffer = &evlist->buffers[first.ring];

		err = deliver(evlist, buffer, handler);
		merge_set(&evlist->merge, first.ring, load_next(evlist, buffer));
	}
	for (size_t i = 0; i < evlist->buffer_count; i++) {
		if (evlist->buffers[i].ring.control)
			publish(evlist, &evlist->buffers[i]);
	}
	if (!err)
		evlist_forget_events(evlist, now - MIN(now, LATEST_SAMPLE));
	return err;
}
