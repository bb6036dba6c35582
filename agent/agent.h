/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The library's view of a call to the allocator.
 *
 * These rules hold for every file here. Keep errno. Never allocate. Take no lock, and reach no
 * cancellation point, which is why system calls are made through raw_syscall(). Leave no plain
 * pointer to one of the program's blocks in our own variables, where a scan for leaks would find
 * it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "abi/preload_abi.h"
#include "allocators/allocator_api.h"
#include "seccomp/seccomp_filter.h"
#include "self_unwind.h"

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#pragma GCC visibility push(hidden)

/* An allocator's malloc_usable_size(). */
typedef size_t usable_size_fn(void *block);

/* As hook_call.kept, this says that the call fills all that it was asked for. */
#define KEPT_ALL SIZE_MAX

struct hook_call {
	struct frame_registers registers; /* taken inside the hook that was called */
	uint8_t function; /* its index in heap_functions[] */
	bool nested; /* made by the allocator itself, and so not recorded */
	usable_size_fn *usable_size; /* that of the allocator which serves the call; or NULL */
	size_t kept; /* how many bytes at the start of its result hold contents */
	size_t old_usable; /* the usable size of the block that it resizes, if needed; or 0 */
};

/* An operator new that is under way, and has not reached malloc() yet. */
struct pending_new {
	bool active;
	struct hook_call call;
	size_t size, alignment;
};

struct agent_thread {
	uintptr_t inside; /* the frame pointer of the outermost call; or 0 */
	uint64_t until_sample; /* bytes that may be allocated with no record */
	usable_size_fn *usable_size; /* that of the allocator which serves an unsampled call */
	uintptr_t deleting; /* the complement of the block that operator delete is passing on */
	struct pending_new pending_new;
	uintptr_t last_block; /* the complement of the last block that was counted */
	size_t last_size; /* the size of that block, plus one */

	uintptr_t counted_free; /* the complement of the block whose free is in the block counts */
	uint32_t ignoring; /* calls of __lsan_disable() that are still in force */

	uint64_t random;
	/* After a sample, this holds until_sample, which is 0 so that we see the next allocation.
	 */
	uint64_t held_back;
	uint64_t last_time;
	uint32_t serial; /* the process in which the next three fields were set */
	uint32_t tid;
	uint32_t ring;
	uint32_t interrupted; /* the rings in which it was last interrupted: a byte each, from 1 */
	uint64_t rss_time, rss_bytes; /* the last check of the RSS, and bytes since then */
	bool attaching, resolving;
	int dlopen_flags; /* the flags of a dlopen() whose modules are not rebound yet; or 0 */
	uint64_t dlopen_adds; /* the modules that the loader had added before it */
	struct own_stack stack;
};

#ifdef AGENT_INJECTED
__attribute__((const)) struct agent_thread *agent_thread_self(void);
#define self (*agent_thread_self())
#else
extern __thread struct agent_thread self __attribute__((tls_model("initial-exec")));
#endif

/* This is set once there is no tracer, or no longer one. Children inherit it. */
extern _Atomic bool tracing_over;
/* This is set once a thread may not read the cycle counter. */
extern _Atomic bool cycles_forbidden;
/* This is set with the first allocation that is recorded for a scan. */
extern _Atomic bool scrubbing;
/* These are the blind spots of this process. A forked child inherits them. */
extern _Atomic uint32_t blind_spots;

/* These count the sampled blocks in each bucket. A bucket whose count is 0 has none. */
#define SAMPLE_BUCKET_BITS 14
extern _Atomic bool sampling;
extern _Atomic uint8_t sample_counts[1 << SAMPLE_BUCKET_BITS];

/* Tells whether this allocation is to be recorded. Draws the distance to the next one. */
bool sample_take(size_t size, uint64_t interval);
void sample_remember(const void *block);
/* Forgets a block, and returns whether it may have been sampled. */
bool sample_forget(const void *block);

/* A free that is recorded only if its call succeeds. */
struct release {
	uint64_t time; /* 0 if there is nothing to record */
	_Atomic uint64_t *in_flight;
};

void record_allocation(const struct hook_call *call, const void *block, size_t size);
void record_free(const void *block, usable_size_fn *usable_size);
void record_ignored(const void *address);
struct release record_release_begin(void);
/* `kind` is ABI_NOTHING if the call failed. */
void record_release_end(struct release release, enum abi_kind kind, const void *start, size_t size);
void record_mapping(const struct hook_call *call, enum abi_kind kind, const void *start,
		    size_t size);
void record_rss(void);
void record_blind_spot(enum abi_blind_spot spot);

/* Begins a call of realloc() or the like. */
struct release resize_begin(struct hook_call *call, const void *old);
/* Records the free and the allocation of such a call, and ends it. */
void resize_record(const struct hook_call *call, struct release release, const void *old,
		   bool freed, void *block, size_t size);

void new_served(const struct hook_call *call, const void *block, size_t size);
bool call_is_inside(const struct hook_call *call, uintptr_t outer);
/* Clears the stack below the caller, where stale pointers would hide leaks from a scan. */
void scrub_stack(void);
/* Clears a new block up to its usable size, but for what the call has put there. */
void scrub_block(const struct hook_call *call, const void *block, size_t size, size_t usable);
/* Lets the tracer look at the heap while that is still there. */
void wait_at_exit(enum abi_exit_stage stage);
/* Gives up ABI_COPY_CALL and ABI_PAGES_CALL unless a new filter allows them. NULL allows none. */
void forgo_forbidden_calls(const struct sock_fprog *filter);
bool may_ask_for_pages(void);

#ifdef AGENT_INJECTED
/* block_counts.c counts the blocks whose sample_key() has a complement below this. */
extern _Atomic uint64_t counted_below;
/*
 * While sampling, this is the complement of counted_below, and otherwise 0. A hook may pass over
 * smaller keys at once.
 */
extern _Atomic uint64_t passed_below;
void block_counts_begin(void);
void block_count(size_t usable, int change);
#endif

#pragma GCC visibility pop

/* Returns a key that is unique to the block, and is no pointer that a scan could follow. */
INLINE uint64_t sample_key(const void *block)
{
	return (uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15);
}

INLINE size_t sample_bucket(const void *block)
{
	return sample_key(block) >> (64 - SAMPLE_BUCKET_BITS);
}

#ifdef AGENT_INJECTED
INLINE bool is_counted(const void *block)
{
	return unlikely(~sample_key(block) <
			atomic_load_explicit(&counted_below, memory_order_relaxed));
}
#else
/* A launched program has no older blocks. */
#define is_counted(block) false
#define block_count(usable, change) ((void)0)
#define block_counts_begin() ((void)0)
#endif

/* Returns 0 if the allocator cannot tell. */
INLINE size_t usable_size_of(usable_size_fn *usable_size, const void *block)
{
	return usable_size && block ? usable_size((void *)block) : 0;
}

/* Tells whether the tracer may know of this block. */
INLINE bool is_watched(const void *block)
{
	if (!block || atomic_load_explicit(&tracing_over, memory_order_relaxed))
		return false;
	return !atomic_load_explicit(&sampling, memory_order_relaxed) ||
	       (atomic_load_explicit(&sample_counts[sample_bucket(block)], memory_order_relaxed) &&
		sample_forget(block));
}

/*
 * Tells whether the call was made by the hook whose frame pointer is `outer`. To be deeper in the
 * stack is not enough: a signal handler may have interrupted that hook, or jumped out of it.
 */
INLINE bool is_inside(const struct hook_call *call, uintptr_t outer)
{
	return unlikely(call->registers.fp < outer) && call_is_inside(call, outer);
}

INLINE void call_enter(struct hook_call *call)
{
	call->nested = is_inside(call, self.inside);
	if (!call->nested)
		self.inside = call->registers.fp;
}

INLINE struct hook_call allocation_begin(uint8_t function, usable_size_fn *usable_size)
{
	struct hook_call call = { registers_here(), function, .usable_size = usable_size };

	call_enter(&call);
	return call;
}

INLINE struct hook_call call_begin(uint8_t function)
{
	return allocation_begin(function, NULL);
}

INLINE void scrub_if_scanned(void)
{
	if (unlikely(atomic_load_explicit(&scrubbing, memory_order_relaxed)))
		scrub_stack();
}

INLINE void call_end(const struct hook_call *call)
{
	if (!call->nested)
		self.inside = 0;
}

INLINE void count_allocation(const struct hook_call *call, const void *block, size_t size)
{
	self.last_block = ~(uintptr_t)block;
	self.last_size = size + 1;
	self.deleting = 0; /* in case a signal handler has jumped out of a delete */
	if (is_counted(block))
		block_count(usable_size_of(call->usable_size, block), 1);
	if (size < self.until_sample) {
		self.until_sample -= size;
	} else {
		record_allocation(call, block, size);
		scrub_if_scanned();
	}
}

/* Ends a call that has returned this block, or NULL. */
INLINE void *call_allocated(const struct hook_call *call, void *block, size_t size)
{
	if (call->nested)
		return block;
	if (unlikely(self.pending_new.active))
		new_served(call, block, size);
	else if (block)
		count_allocation(call, block, size);
	self.inside = 0;
	return block;
}

INLINE void *resize_end(const struct hook_call *call, struct release release, const void *old,
			bool freed, void *block, size_t size)
{
	if (is_counted(old) && freed)
		block_count(call->old_usable, -1);
	if (!release.time)
		return call_allocated(call, block, size);
	resize_record(call, release, old, freed, block, size);
	scrub_if_scanned();
	return block;
}

/* Call this before the real free, so that it is recorded before the address can be reused. */
INLINE void count_free(const void *block, usable_size_fn *usable_size)
{
	/* A realloc() or an operator delete that calls free() has been counted itself. */
	if (is_counted(block) && usable_size && !self.inside &&
	    ~(uintptr_t)block != self.counted_free) {
		block_count(usable_size_of(usable_size, block), -1);
		self.counted_free = ~(uintptr_t)block;
	}
	if (~(uintptr_t)block != self.deleting && is_watched(block))
		record_free(block, usable_size);
}
