// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the rings of every process in time order, and turns their records into events.
 *
 * The time is taken before any head is read. An event that is stamped by then can depend only on
 * events that had been published by then, so no slack is needed. A record is copied before it is
 * checked, since the target can change it at any moment.
 */
#include "ring_reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "allocators/allocator_api.h"
#include "proc/proc.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

#define PERIOD (50 * MILLISECOND)
#define RSS_PERIOD (10 * MILLISECOND)
/*
 * Block counts are delivered after 1/COUNT_PARTS of the run's time so far, or after
 * MAX_COUNT_PERIOD.
 */
#define COUNT_PARTS 256
#define MAX_COUNT_PERIOD (5 * SECOND)
#define PREFETCH_DISTANCE 1024
/* A writer gets its room back in steps of this size, and need not wait for the whole drain. */
#define RELEASE_EVERY (ABI_RING_SIZE / 4)
/* A thread that is suspended inside realloc() holds the others up no longer than this. */
#define MAX_IN_FLIGHT (50 * MILLISECOND)

struct cursor {
	struct client *client;
	const unsigned char *data;
	uint32_t ring, head, tail;
	uint32_t after; /* where the record at the tail ends */
	struct abi_record record; /* a checked copy of that record */
	uint32_t ahead; /* the next record to prefetch for; the head if there is none */
};

static const struct meaning {
	enum event_kind kind;
	enum space_kind space;
	uint8_t flags;
} meanings[ABI_KINDS] = {
	[ABI_ALLOC] = { EVENT_ALLOC, SPACE_HEAP },
	[ABI_FREE] = { EVENT_FREE, SPACE_HEAP },
	[ABI_MAP] = { EVENT_ALLOC, SPACE_MMAP },
	[ABI_UNMAP] = { EVENT_FREE, SPACE_MMAP },
	[ABI_MOVE_TO] = { EVENT_ALLOC, SPACE_MMAP, EVENT_REMAP },
	[ABI_MOVE_FROM] = { EVENT_FREE, SPACE_MMAP, EVENT_REMAP },
	[ABI_RSS] = { EVENT_RSS, SPACE_HEAP },
	[ABI_IGNORE] = { EVENT_IGNORED, SPACE_HEAP },
	[ABI_UNSAMPLED] = { EVENT_UNSAMPLED, SPACE_HEAP },
};

int ring_reader_init(struct ring_reader *reader)
{
	const struct engine_options *options = &reader->heap.options;

	reader->heap.source.period = options->wants_rss ? RSS_PERIOD : PERIOD;
	for (size_t i = 0; i < heap_function_count; i++) {
		reader->labels[i] =
			stack_table_label(options->stacks, heap_function_label(&heap_functions[i]));
		if (!reader->labels[i])
			return -ENOMEM;
	}
	return 0;
}

int ring_reader_watch(const struct ring_reader *reader, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (epoll_ctl(reader->heap.source.fd, EPOLL_CTL_ADD, fd, &event))
		return error_from_errno();
	return 0;
}

int ring_reader_listen(struct ring_reader *reader, struct error *error)
{
	int err = control_page_open(&reader->control_page, ring_reader_flags(reader),
				    reader->heap.options.sample_interval, error);

	if (err)
		return err;
	reader->heap.source.fd = epoll_create1(EPOLL_CLOEXEC);
	if (reader->heap.source.fd < 0 || ring_reader_watch(reader, reader->control_page.event_fd))
		return error_system(error, "cannot make an epoll set: %m");
	return 0;
}

void ring_reader_start(struct ring_reader *reader, const struct live_view *live)
{
	reader->live = live;
	reader->drained = clock_now();
}

void ring_reader_free(struct ring_reader *reader)
{
	control_page_close(&reader->control_page);
	for (struct client *client; (client = heap_first_process(&reader->heap));)
		client_free(reader, client);
	close_if_open(reader->heap.source.fd);
	merge_release(&reader->merge);
	free(reader->cursors);
	heap_source_free(&reader->heap);
}

uint32_t ring_reader_flags(const struct ring_reader *reader)
{
	const struct engine_options *options = &reader->heap.options;

	return (options->wants_mmap ? ABI_WANTS_MMAP : 0) |
	       (options->wants_rss ? ABI_WANTS_RSS : 0) |
	       (options->wants_comms ? ABI_WANTS_COMMS : 0) |
	       (options->wants_scan ? ABI_WANTS_SCAN : 0) |
	       (options->command ? 0 : ABI_WANTS_SIZES);
}

static const struct stack *intern_stack(struct ring_reader *reader, const struct cursor *cursor,
					const uint64_t *addresses, size_t depth)
{
	struct frame *frames[1 + ABI_MAX_WORDS] = { reader->labels[cursor->record.function] };
	struct stack model = {
		.frames = frames,
		.depth = (uint32_t)depth + 1,
		.space = meanings[cursor->record.kind].space,
	};

	for (size_t i = 0; i < depth; i++) {
		frames[i + 1] = mappings_frame(cursor->client->mappings,
					       reader->heap.options.stacks, addresses[i]);
		if (!frames[i + 1])
			return NULL;
	}
	return stack_table_intern(reader->heap.options.stacks, &model);
}

static const struct stack *find_stack(struct ring_reader *reader, const struct cursor *cursor,
				      const uint64_t *addresses, size_t depth)
{
	uint64_t seed = mappings_generation(cursor->client->mappings) << 16 |
			(uint64_t)cursor->record.kind << 8 | cursor->record.function;
	uint64_t hash = hash_bytes(addresses, depth * sizeof(*addresses), hash_number(seed));
	const struct stack *stack = stack_table_recall(reader->heap.options.stacks, hash);

	if (stack)
		return stack;
	return stack_table_remember(reader->heap.options.stacks, hash,
				    intern_stack(reader, cursor, addresses, depth));
}

static const unsigned char *cursor_place(const struct cursor *cursor)
{
	return cursor->data + cursor->tail % ABI_RING_SIZE;
}

static int add_stack(struct ring_reader *reader, const struct cursor *cursor, struct event *event)
{
	const struct stack ***slots = &cursor->client->stack_slots[cursor->ring], **slot;
	size_t count = cursor->record.word_count, skipped = 0;
	uint64_t words[ABI_MAX_WORDS];

	if (!*slots && !(*slots = calloc(ABI_STACK_SLOTS, sizeof(const struct stack *))))
		return -ENOMEM;
	slot = &(*slots)[cursor->record.stack_slot];
	if (count)
		memcpy(words, cursor_place(cursor) + sizeof(cursor->record),
		       count * sizeof(*words));
	if (reader->heap.options.wants_comms && count >= ABI_COMM_WORDS) {
		skipped = ABI_COMM_WORDS;
		((char *)(words + skipped))[-1] = '\0';
		event->comm = stack_table_comm(reader->heap.options.stacks, (const char *)words);
	}
	if (!cursor->record.repeats_stack &&
	    !(*slot = find_stack(reader, cursor, words + skipped, count - skipped)))
		return -ENOMEM;
	event->stack = *slot;
	/* The record that had the addresses was damaged. The block is traced all the same. */
	if (!event->stack || event->stack->space != meanings[cursor->record.kind].space) {
		client_renew_stacks(cursor->client);
		event->stack = find_stack(reader, cursor, words, 0);
	}
	return event->stack ? 0 : -ENOMEM;
}

int ring_reader_set_rss(struct ring_reader *reader, struct client *client, uint64_t bytes,
			uint64_t time, const struct sink *sink)
{
	reader->rss += bytes - client->rss;
	client->rss = bytes;
	/*
	 * A poll that is still to be delivered must not move this peak past the frees that follow.
	 */
	client->polled_rss = MIN(client->polled_rss, bytes);
	return sink_take(
		sink, &(struct event){ .time = time, .kind = EVENT_RSS, .rss.bytes = reader->rss });
}

static int deliver(struct ring_reader *reader, const struct cursor *cursor, const struct sink *sink)
{
	const struct abi_record *record = &cursor->record;
	const struct meaning *meaning = &meanings[record->kind];
	struct client *client = cursor->client;
	struct event event = {
		.time = record->time,
		.kind = meaning->kind,
		.flags = meaning->flags,
		.cpu = (uint16_t)cursor->ring,
		.space = space_id(meaning->space, client->traced.serial),
		.address = record->address,
		.size = record->size,
		.pid = (uint32_t)client->traced.pid,
		.tid = record->tid,
		.size_class = (uint8_t)record->size_class,
	};

	if (record->kind == ABI_RSS)
		return ring_reader_set_rss(reader, client, record->size, record->time, sink);
	if (event.kind == EVENT_ALLOC && add_stack(reader, cursor, &event))
		return -ENOMEM;
	return sink_take(sink, &event);
}

static void release_room(const struct cursor *cursor)
{
	struct abi_ring *ring = &cursor->client->area->rings[cursor->ring];

	cursor->client->tails[cursor->ring] = cursor->tail;
	atomic_store(&ring->tail, cursor->tail);
	if (atomic_load(&ring->waiting) && atomic_exchange(&ring->waiting, 0))
		futex_wake_all(&ring->tail);
}

static void step(const struct ring_reader *reader, struct cursor *cursor)
{
	uint32_t before = cursor->tail;

	cursor->tail = cursor->after;
	if (cursor->tail / RELEASE_EVERY == before / RELEASE_EVERY)
		return;
	release_room(cursor);
	if (reader->progress)
		atomic_fetch_add(reader->progress, 1);
}

static inline bool is_sound(const struct ring_reader *reader, const struct abi_record *record,
			    uint64_t latest)
{
	return record->kind != ABI_NOTHING && record->kind < ABI_KINDS &&
	       reader->labels[record->function] && record->word_count <= ABI_MAX_WORDS &&
	       record->time >= reader->heap.source.origin.started && record->time <= latest;
}

/* What is skipped may have filled any of the ring's stack slots. */
static void skip_damage(struct cursor *cursor)
{
	struct client *client = cursor->client;

	client->damaged = true;
	cursor->tail = cursor->head;
	free(client->stack_slots[cursor->ring]);
	client->stack_slots[cursor->ring] = NULL;
	client_renew_stacks(client);
}

/* Copies the next record, and returns its key. What is unsound is skipped up to the head. */
static inline uint64_t peek(const struct ring_reader *reader, struct cursor *cursor, uint64_t limit,
			    uint64_t latest)
{
	uint32_t tail = cursor->tail, waiting = cursor->head - tail;
	struct abi_record *record = &cursor->record;

	if (!waiting)
		return MERGE_IDLE;
	if (waiting <= ABI_RING_SIZE && ABI_RING_SIZE - tail % ABI_RING_SIZE >= ABI_MAX_RECORD) {
		__builtin_prefetch(cursor_place(cursor) + PREFETCH_DISTANCE);
		__builtin_prefetch(cursor_place(cursor) + PREFETCH_DISTANCE + 64);
		memcpy(record, cursor_place(cursor), sizeof(*record));
		atomic_signal_fence(memory_order_seq_cst);
		record->time -= (uint64_t)cursor->client->clock_offset;
		cursor->after = abi_advance(tail, record->word_count);
		if (is_sound(reader, record, latest) && cursor->after - tail <= waiting) {
			if (record->time > limit)
				return MERGE_IDLE;
			return merge_key(record->time, meanings[record->kind].kind == EVENT_FREE);
		}
	}
	skip_damage(cursor);
	return MERGE_IDLE;
}

/* Announces one more record to the matcher. It is unchecked, but can only waste a prefetch. */
static inline void look_ahead(const struct ring_reader *reader, struct cursor *cursor)
{
	const struct abi_record *record;
	uint32_t next;

	if (cursor->ahead == cursor->head)
		return;
	record = (const void *)(cursor->data + cursor->ahead % ABI_RING_SIZE);
	__builtin_prefetch((const char *)record + PREFETCH_DISTANCE);
	__builtin_prefetch((const char *)record + PREFETCH_DISTANCE + 64);
	next = abi_advance(cursor->ahead, record->word_count);
	if (next - cursor->ahead > cursor->head - cursor->ahead ||
	    !reader->live->prefetch(reader->live,
				    space_id(SPACE_HEAP, cursor->client->traced.serial),
				    record->address))
		next = cursor->head;
	cursor->ahead = next;
}

static uint64_t peek_first(const struct ring_reader *reader, struct cursor *cursor, uint64_t limit,
			   uint64_t latest)
{
	uint64_t key = peek(reader, cursor, limit, latest);

	cursor->ahead = reader->live && key != MERGE_IDLE ? cursor->after : cursor->head;
	for (int i = 0; i < LIVE_LOOKAHEAD; i++)
		look_ahead(reader, cursor);
	return key;
}

static uint32_t rings_used(const struct client *client)
{
	uint32_t used = atomic_load(&client->area->rings_used);

	return MIN(used, ABI_RINGS);
}

static uint64_t before_flights(const struct ring_reader *reader, uint64_t now)
{
	uint64_t limit = now;

	CLIENT_FOREACH(client, reader) {
		for (uint32_t i = 0, used = rings_used(client); i < used; i++) {
			uint64_t began = atomic_load(&client->area->rings[i].in_flight) -
					 (uint64_t)client->clock_offset;

			if (began <= limit && now - began < MAX_IN_FLIGHT)
				limit = began - 1;
		}
	}
	return MAX(limit, reader->drained);
}

/* The process was muted after it had begun to record. It is told to stop, as far as it can. */
static void discard(struct client *client, uint32_t ring, uint32_t head)
{
	client->area->is_left_out = true;
	release_room(&(struct cursor){ .client = client, .ring = ring, .tail = head });
}

/* Returns how many rings have records, or -ENOMEM. */
static ssize_t read_heads(struct ring_reader *reader)
{
	size_t count = 0;

	CLIENT_FOREACH(client, reader) {
		for (uint32_t i = 0, used = rings_used(client); i < used; i++) {
			struct abi_ring *ring = &client->area->rings[i];
			uint32_t head = atomic_load(&ring->head);

			if (head == client->tails[i] && head == atomic_load(&ring->tail))
				continue;
			if (client->traced.is_muted) {
				discard(client, i, head);
				continue;
			}
			if (ARRAY_RESERVE(reader->cursors, reader->cursor_capacity, count + 1))
				return -ENOMEM;
			reader->cursors[count++] = (struct cursor){ client, client->area->data[i],
								    i, head, client->tails[i] };
		}
	}
	return (ssize_t)count;
}

static int merge_rings(struct ring_reader *reader, size_t count, uint64_t limit,
		       const struct sink *sink)
{
	/* On a coarse clock, a busy thread's stamps run a little ahead. */
	uint64_t latest = clock_now() + SECOND;
	struct merge *merge = &reader->merge;
	int err = merge_reset(merge, count);

	for (size_t i = 0; !err && i < count; i++)
		merge_set(merge, i, peek_first(reader, &reader->cursors[i], limit, latest));
	while (!err && merge_first(merge).key != MERGE_IDLE) {
		size_t first = merge_first(merge).ring;
		struct cursor *cursor = &reader->cursors[first];
		uint64_t key;

		/* A lone ring, which is the usual case, has nothing to be compared with. */
		do {
			look_ahead(reader, cursor);
			err = deliver(reader, cursor, sink);
			step(reader, cursor);
			key = peek(reader, cursor, limit, latest);
		} while (count == 1 && !err && key != MERGE_IDLE);
		merge_set(merge, first, key);
	}
	for (size_t i = 0; i < count; i++)
		release_room(&reader->cursors[i]);
	return err;
}

/* How many events a damaged ring held cannot be told, so it counts as one of each kind. */
static int report_loss(struct ring_reader *reader, struct client *client, uint64_t since,
		       const struct sink *sink)
{
	uint32_t allocations = atomic_load(&client->area->lost_allocations);
	uint32_t frees = atomic_load(&client->area->lost_frees);
	struct event gap = {
		.time = since,
		.kind = EVENT_GAP,
		.gap = {
			.allocations = (uint64_t)(allocations - client->lost_allocations) + client->damaged,
			.frees = (uint64_t)(frees - client->lost_frees) + client->damaged,
		},
	};

	if (!gap.gap.allocations && !gap.gap.frees)
		return 0;
	if (client->damaged && !client->damage_reported)
		log_printf(reader->heap.options.warnings,
			   "%s has written over our rings, so some of its events are lost\n"
			   "  a stray pointer in the program may be at fault",
			   process_label(client->traced.pid, client->traced.program).text);
	client->lost_allocations = allocations;
	client->lost_frees = frees;
	client->damage_reported |= client->damaged;
	client->damaged = false;
	gap.gap.until = clock_now();
	return sink_take(sink, &gap);
}

/*
 * A target reports only the rises of its peak, so the falls are polled for. The size is read before
 * the rings and delivered after them: a block is never missing from the peak that it made.
 */
static bool poll_rss(struct ring_reader *reader)
{
	uint64_t now = clock_now();

	if (!reader->heap.options.wants_rss || now - reader->rss_time < RSS_PERIOD / 2)
		return false;
	reader->rss_time = now;
	CLIENT_FOREACH(client, reader)
		client->polled_rss =
			client->traced.is_muted ? 0 : process_resident_bytes(client->traced.pid);
	return true;
}

static int report_polled_rss(struct ring_reader *reader, const struct sink *sink)
{
	reader->rss = 0;
	CLIENT_FOREACH(client, reader) {
		client->rss = client->replaced ? 0 : client->polled_rss;
		reader->rss += client->rss;
	}
	return sink_take(sink, &(struct event){ .time = reader->drained,
						.kind = EVENT_RSS,
						.rss.bytes = reader->rss });
}

static struct event event_of(const struct client *client, enum event_kind kind, uint64_t time)
{
	return (struct event){ .time = time,
			       .kind = (uint8_t)kind,
			       .space = space_id(SPACE_HEAP, client->traced.serial),
			       .pid = (uint32_t)client->traced.pid };
}

static int report_block_counts(struct client *client, uint64_t time, const struct sink *sink)
{
	struct event event = event_of(client, EVENT_BLOCK_COUNT, time);
	int err = 0;

	event.block_count.interval = atomic_load(&client->area->count_interval);
	for (uint8_t i = 1; event.block_count.interval && i < SIZE_CLASSES && !err; i++) {
		int64_t count = atomic_load(&client->area->block_counts[i]);

		event.size_class = i;
		event.block_count.change =
			(int64_t)((uint64_t)count - (uint64_t)client->block_counts[i]);
		client->block_counts[i] = count;
		err = event.block_count.change ? sink_take(sink, &event) : 0;
	}
	return err;
}

static bool block_counts_are_due(struct ring_reader *reader, uint64_t now)
{
	uint64_t period =
		MIN((now - reader->heap.source.origin.started) / COUNT_PARTS, MAX_COUNT_PERIOD);

	if (!reader->heap.options.sample_interval || now - reader->counts_time < period)
		return false;
	reader->counts_time = now;
	return true;
}

static int report_exiting(struct client *client, uint64_t time, const struct sink *sink)
{
	struct event event = event_of(client, EVENT_EXITING, time);
	bool was_told = client->told_of_exit;

	client->told_of_exit = atomic_load(&client->area->exiting) != 0;
	return client->told_of_exit && !was_told ? sink_take(sink, &event) : 0;
}

static int report_client(struct ring_reader *reader, struct client *client, uint64_t since,
			 bool counts, const struct sink *sink)
{
	int err;

	client_add_wanted_ring(client);
	if (client->traced.is_muted)
		return 0;
	err = report_loss(reader, client, since, sink);
	if (!err && counts)
		err = report_block_counts(client, reader->drained, sink);
	if (!err)
		err = report_exiting(client, reader->drained, sink);
	return err ?: client_report(reader, client, sink);
}

static int read_rings(struct ring_reader *reader, bool patient, const struct sink *sink)
{
	bool polled = poll_rss(reader);
	uint64_t since = reader->drained, now = clock_now();
	uint64_t limit = patient && !polled ? before_flights(reader, now) : now;
	ssize_t count = read_heads(reader);
	int err = count > 0 ? merge_rings(reader, (size_t)count, limit, sink) : (int)count;
	bool counts = block_counts_are_due(reader, now);

	reader->drained = limit;
	if (count)
		reader->last_record = now;
	control_page_rouse(&reader->control_page);
	CLIENT_FOREACH(client, reader)
		err = err ?: report_client(reader, client, since, counts, sink);
	return err || !polled ? err : report_polled_rss(reader, sink);
}

int ring_reader_drain(struct ring_reader *reader, bool patient, const struct sink *sink)
{
	int err = heap_report_left_out(&reader->heap, reader->drained, sink);

	return err ? err : read_rings(reader, patient, sink);
}
