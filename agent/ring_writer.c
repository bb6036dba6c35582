// SPDX-License-Identifier: GPL-2.0
/*
 * Writes records into the rings.
 *
 * An allocation is stamped and published before the program sees the block, and a free before the
 * allocator does. So whatever an event depends on is already there when it gets its time, however
 * its thread is held up afterwards. Only a free that may fail is published after the fact.
 * Barriers: `taken` passes between writers; `head` pairs with read_heads() in the tracer, and
 * `tail` with its release_room().
 */
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent.h"
#include "class_cache.h"
#include "connection.h"
#include "raw_syscall.h"
#include "timestamp.h"
#include "util/base.h"
#include "util/clock.h"

/* The tracer is woken each time that this much has been written to a ring. */
#define WAKE_EVERY (ABI_RING_SIZE / 2)
#define PREFETCH_DISTANCE 512
/* Every ring may be taken by a thread that is suspended, and waits for this one. */
#define RETRY_PAUSE (200 * MICROSECOND)
#define RETRY_TIMEOUT (5 * SECOND)
/* The resident size is checked after this much time, or this many new bytes. */
#define RSS_TIME MILLISECOND
#define RSS_BYTES (64 << 10)

_Atomic bool cycles_forbidden, scrubbing;
_Atomic uint32_t blind_spots;
static struct class_cache classes[ABI_RINGS] AGENT_TABLE;

/*
 * This is what a record will say. It stays in registers, whereas a record's bit fields would be
 * copied.
 */
struct occurrence {
	enum abi_kind kind;
	uint8_t size_class;
	uint64_t time, address, size;
};

struct slot {
	struct abi_ring *ring;
	struct abi_record *record;
	uint32_t index, head;
};

static void count_ring(struct abi_area *area, uint32_t index)
{
	uint32_t used = atomic_load(&area->rings_used);

	while (used <= index && !atomic_compare_exchange_weak(&area->rings_used, &used, index + 1))
		;
}

INLINE struct abi_area *enter(void)
{
	struct abi_area *area = connection_area();

	if (area && unlikely(self.serial != area->serial)) {
		if (area->is_left_out)
			return NULL;
		self.serial = area->serial;
		self.tid = (uint32_t)raw_syscall(SYS_gettid);
		self.interrupted = 0;
		scrubbing = control->flags & ABI_WANTS_SCAN;
		count_ring(area, self.ring = 0);
		block_counts_begin();
	}
	return area;
}

static inline bool try_ring(struct abi_area *area, uint32_t index)
{
	uint32_t nobody = 0;

	return atomic_compare_exchange_strong_explicit(&area->rings[index].taken, &nobody, self.tid,
						       memory_order_acquire, memory_order_relaxed);
}

/*
 * A thread finds its ring taken by itself only if a signal has interrupted it there. The handler
 * may have jumped out, and then nothing will release that ring. Handlers are not nested four deep
 * inside our writes, so the ring of the fifth interruption back is released here.
 */
static void release_abandoned_ring(struct abi_area *area)
{
	uint32_t oldest = self.interrupted >> 24, tid = self.tid;

	if (atomic_load(&area->rings[self.ring].taken) != tid)
		return;
	self.interrupted = self.interrupted << 8 | (self.ring + 1);
	for (uint32_t later = self.interrupted; later; later >>= 8) {
		if ((later & UINT8_MAX) == oldest)
			return;
	}
	if (oldest)
		atomic_compare_exchange_strong(&area->rings[oldest - 1].taken, &tid, 0);
}

/* Returns the index of the ring that it has taken, or -1. */
static int take_other_ring(struct abi_area *area)
{
	struct timespec pause = clock_timespec(RETRY_PAUSE);

	release_abandoned_ring(area);
	for (uint64_t waited = 0; waited < RETRY_TIMEOUT && connection_area();
	     waited += RETRY_PAUSE) {
		uint32_t ready = atomic_load(&area->rings_ready);

		for (uint32_t index = 0; index < MIN(ready, ABI_RINGS); index++) {
			if (try_ring(area, index)) {
				count_ring(area, self.ring = index);
				return (int)index;
			}
		}
		if (ready < atomic_load(&area->rings_allowed) &&
		    atomic_exchange(&area->rings_wanted, ready + 1) != ready + 1)
			connection_wake();
		raw_syscall(SYS_nanosleep, &pause, NULL);
	}
	return -1;
}

/* Takes a ring with room for the longest record. Returns false if the event has to be dropped. */
INLINE bool reserve(struct abi_area *area, struct slot *slot)
{
	for (;;) {
		int index = (int)self.ring;
		uint32_t tail;

		if (unlikely(!try_ring(area, (uint32_t)index)) &&
		    (index = take_other_ring(area)) < 0)
			return false;
		slot->index = (uint32_t)index;
		slot->ring = &area->rings[index];
		slot->head = atomic_load_explicit(&slot->ring->head, memory_order_relaxed);
		tail = atomic_load_explicit(&slot->ring->tail, memory_order_acquire);
		if (slot->head - tail <= ABI_RING_SIZE - 2 * ABI_MAX_RECORD) {
			slot->record = (void *)&area->data[index][slot->head % ABI_RING_SIZE];
			return true;
		}
		atomic_store_explicit(&slot->ring->taken, 0, memory_order_release);
		atomic_store(&slot->ring->waiting, 1);
		if (!connection_await(&slot->ring->tail, tail))
			return false;
	}
}

/* Writes the words that follow a record. `count` starts at 0, and is left at their number. */
INLINE struct walked_stack write_stack(struct abi_area *area, const struct hook_call *call,
				       const struct slot *slot, enum abi_kind kind, size_t *count)
{
	uint64_t context = atomic_load_explicit(&area->stack_epoch, memory_order_relaxed) |
			   (uint64_t)kind << 8 | call->function;
	uint64_t *words = (uint64_t *)(slot->record + 1);
	struct walked_stack stack;

	if (control->flags & ABI_WANTS_COMMS) {
		raw_syscall(SYS_prctl, PR_GET_NAME, words);
		*count = ABI_COMM_WORDS;
	}
	stack = unwind(&call->registers, slot->index, context, &self.stack, words + *count);
	*count += stack.depth;
	return stack;
}

/* With a call, the record has a stack. With no time, it is stamped now. */
INLINE void publish(struct abi_area *area, const struct hook_call *call, struct occurrence what)
{
	struct walked_stack stack = { 0 };
	size_t word_count = 0;
	struct slot slot;
	uint32_t head;

	if (!reserve(area, &slot)) {
		if (what.kind != ABI_RSS && what.kind != ABI_UNSAMPLED)
			atomic_fetch_add(call ? &area->lost_allocations : &area->lost_frees, 1);
		return;
	}
	if (call)
		stack = write_stack(area, call, &slot, what.kind, &word_count);
	what.time = what.time ? timestamp_earlier(slot.ring, what.time) :
				timestamp_next(area, slot.ring);
	*slot.record = (struct abi_record){
		.kind = what.kind,
		.repeats_stack = stack.repeats,
		.function = call ? call->function : 0,
		.word_count = (uint16_t)word_count,
		.stack_slot = stack.slot,
		.tid = self.tid,
		.time = what.time,
		.address = what.address,
		.size = what.size,
		.size_class = what.size_class,
	};
	head = abi_advance(slot.head, (uint32_t)word_count);
	atomic_store_explicit(&slot.ring->head, head, memory_order_release);
	if (call && !stack.repeats)
		unwind_keep(slot.index, stack);
	atomic_store_explicit(&slot.ring->taken, 0, memory_order_release);
	/* The tracer had these lines last, and taking the ring again would wait for them. */
	__builtin_prefetch((char *)slot.record + PREFETCH_DISTANCE, true);
	if (call && !stack.repeats) {
		__builtin_prefetch((char *)slot.record + PREFETCH_DISTANCE + 64, true);
		__builtin_prefetch((char *)slot.record + PREFETCH_DISTANCE + 128, true);
	}
	if (head / WAKE_EVERY != slot.head / WAKE_EVERY ||
	    (sampling && atomic_load(&control->is_dozing)))
		connection_wake();
}

/* The tracer polls the resident size, but only this can order a brief peak among events. */
void record_rss(void)
{
	static _Atomic long highest;
	struct abi_area *area = enter();
	struct rusage usage = { 0 };
	long before;

	if (!area || !(control->flags & ABI_WANTS_RSS) ||
	    raw_syscall(SYS_getrusage, RUSAGE_SELF, &usage))
		return;
	self.rss_time = timestamp_now();
	self.rss_bytes = 0;
	before = atomic_exchange(&highest, usage.ru_maxrss);
	/* The first figure may be that of the program before the exec. */
	if (before && usage.ru_maxrss > before)
		publish(area, NULL,
			(struct occurrence){ ABI_RSS, .size = (uint64_t)usage.ru_maxrss << 10 });
}

/* Call this before an event, when the program has had its chance to touch the last new block. */
INLINE void watch_rss(size_t new_bytes)
{
	if (unlikely(control->flags & ABI_WANTS_RSS)) {
		if (self.rss_bytes >= RSS_BYTES || timestamp_now() - self.rss_time >= RSS_TIME)
			record_rss();
		self.rss_bytes += new_bytes;
	}
}

void record_blind_spot(enum abi_blind_spot spot)
{
	struct abi_area *area = connection_area();

	atomic_fetch_or(&blind_spots, 1U << spot);
	if (area)
		atomic_fetch_or(&area->blind_spots, 1U << spot);
}

/* If the function is not a standard one, we may have taken the wrong argument for the size. */
INLINE size_t size_to_clear(const struct hook_call *call, size_t size, size_t usable)
{
	if (usable)
		return usable;
	if (call->function <= HEAP_NEW_ARRAY || heap_functions[call->function].action == HEAP_NEWS)
		return size;
	return 0;
}

void record_ignored(const void *address)
{
	struct abi_area *area = enter();

	if (area)
		publish(area, NULL,
			(struct occurrence){ ABI_IGNORE, .address = (uintptr_t)address });
}

/*
 * A block is temporary if it is freed before its thread's next allocation. So the tracer must hear
 * of the allocation that follows a sample, even if that is no sample itself.
 */
static __attribute__((noinline)) bool is_sampled(struct abi_area *area, size_t size)
{
	uint64_t left = self.held_back;

	self.held_back = 0;
	if (size < left) {
		self.until_sample = left - size;
		publish(area, NULL, (struct occurrence){ ABI_UNSAMPLED });
		return false;
	}
	if (!sample_take(size, control->sample_interval))
		return false;
	self.held_back = self.until_sample;
	self.until_sample = 0;
	return true;
}

void record_allocation(const struct hook_call *call, const void *block, size_t size)
{
	struct abi_area *area = enter();
	struct occurrence what = { ABI_ALLOC, .address = (uintptr_t)block, .size = size };

	if (!area) {
		if (tracing_over)
			self.until_sample = UINT64_MAX;
		return;
	}
	if (sampling) {
		if (!is_sampled(area, size))
			return;
		sample_remember(block);
	}
	watch_rss(size);
	if (control->flags & ABI_WANTS_SCAN) {
		size_t usable = usable_size_of(call->usable_size, block);

		scrub_block(call, block, size, size_to_clear(call, size, usable));
		what.size_class = size_class_of(usable);
	} else if (control->flags & ABI_WANTS_SIZES) {
		what.size_class =
			class_of_new_block(&classes[self.ring], call->usable_size, block, size);
	}
	publish(area, call, what);
	if (unlikely(self.ignoring))
		record_ignored(block);
}

void record_free(const void *block, usable_size_fn *usable_size)
{
	struct abi_area *area = enter();
	struct occurrence what = { ABI_FREE, .address = (uintptr_t)block };

	/* A look-up of ours frees only blocks whose allocation was not recorded. */
	if (!area || self.resolving)
		return;
	watch_rss(0);
	if (control->flags & ABI_WANTS_SIZES && !sampling)
		what.size_class = class_of_freed_block(&classes[self.ring], usable_size, block);
	publish(area, NULL, what);
}

void record_mapping(const struct hook_call *call, enum abi_kind kind, const void *start,
		    size_t size)
{
	struct abi_area *area = enter();

	if (!area)
		return;
	watch_rss(size);
	publish(area, call, (struct occurrence){ kind, .address = (uintptr_t)start, .size = size });
}

struct release record_release_begin(void)
{
	struct abi_area *area = enter();
	struct release release = { 0 };

	if (!area)
		return release;
	watch_rss(0);
	release.time = timestamp_now();
	/* Asks the tracer to hold later events back. If that fails, the matcher has a late free. */
	for (uint32_t i = 0; i < ABI_RINGS && !release.in_flight; i++) {
		uint32_t index = (self.ring + i) % ABI_RINGS;
		uint64_t idle = 0;

		count_ring(area, index);
		if (atomic_compare_exchange_strong(&area->rings[index].in_flight, &idle,
						   release.time))
			release.in_flight = &area->rings[index].in_flight;
	}
	return release;
}

static void publish_release(struct release release, struct occurrence what)
{
	struct abi_area *area = release.time ? enter() : NULL;

	what.time = release.time;
	if (area && what.kind != ABI_NOTHING)
		publish(area, NULL, what);
	if (release.in_flight) /* pairs with the tracer's load in before_flights() */
		atomic_store_explicit(release.in_flight, 0, memory_order_release);
}

void record_release_end(struct release release, enum abi_kind kind, const void *start, size_t size)
{
	publish_release(release,
			(struct occurrence){ kind, .address = (uintptr_t)start, .size = size });
}

/* A scan must know while the program's pointers are in a block that has had no record yet. */
static void count_resizing(int change)
{
	struct abi_area *area = control->flags & ABI_WANTS_SCAN ? connection_area() : NULL;

	if (area)
		atomic_fetch_add(&area->resizing, (uint32_t)change);
}

struct release resize_begin(struct hook_call *call, const void *old)
{
	struct release release = { 0 };

	if (!call->nested && is_watched(old))
		release = record_release_begin();
	if (release.time)
		count_resizing(1);
	if (old && !call->nested &&
	    (is_counted(old) ||
	     (release.time && control->flags & (ABI_WANTS_SCAN | ABI_WANTS_SIZES))))
		call->old_usable = usable_size_of(call->usable_size, old);
	/* The program may have used all of the old block, and not only what it asked for. */
	if (old)
		call->kept = call->old_usable ?: KEPT_ALL;
	return release;
}

void resize_record(const struct hook_call *call, struct release release, const void *old,
		   bool freed, void *block, size_t size)
{
	struct occurrence what = { freed ? ABI_FREE : ABI_NOTHING, .address = (uintptr_t)old };

	if (!freed && sampling)
		sample_remember(old);
	if (control->flags & ABI_WANTS_SIZES)
		what.size_class = size_class_of(call->old_usable);
	publish_release(release, what);
	call_allocated(call, block, size);
	count_resizing(-1);
}
