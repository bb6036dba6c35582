// SPDX-License-Identifier: GPL-2.0
/*
 * The hooks on an allocator's entries. A call that the sampler skips is handled here; all others go
 * to trace_call().
 */
#include "injected.h"

#include "agent/connection.h"
#include "agent/traced_calls.h"
#include "util/base.h"

/* The runtime's operator new calls malloc() with less stack than this, ours included. */
#define MAX_NEW_DEPTH 2048

INLINE any_fn *real_of(const struct inject_thunk *thunk)
{
	return (any_fn *)(uintptr_t)thunk->trampoline;
}

INLINE usable_size_fn *usable_size_for(const struct inject_thunk *thunk)
{
	return (usable_size_fn *)thunk->usable_size;
}

static void count_loss(bool frees)
{
	struct abi_area *area = connection_area();

	if (area)
		atomic_fetch_add(frees ? &area->lost_frees : &area->lost_allocations, 1);
}

/* We do not see an operator new return after we have jumped to it, so its frame has to tell. */
static void check_pending_new(struct thread_slot *slot)
{
	uintptr_t place = slot->state.pending_new.call.registers.sp;

	if (place - (uintptr_t)__builtin_frame_address(0) < MAX_NEW_DEPTH &&
	    *(const uintptr_t *)place == slot->new_return)
		return;
	slot->state.pending_new.active = false;
	if (slot->new_is_own)
		count_loss(false);
}

/* Unless this returns NULL, slot_leave() must follow. */
INLINE struct thread_slot *enter_thread(const struct heap_function *row)
{
	struct thread_slot *slot = thread_slot_find();

	if (unlikely(!slot)) {
		count_loss(row->old);
		return NULL;
	}
	slot_enter(slot);
	if (unlikely(slot->state.pending_new.active && slot->new_return))
		check_pending_new(slot);
	return slot;
}

static __attribute__((noinline)) uintptr_t malloc_slowly(uintptr_t a, uintptr_t b, uintptr_t c,
							 uintptr_t d, uintptr_t e,
							 const struct inject_thunk *thunk)
{
	struct thread_slot *slot = enter_thread(&heap_functions[thunk->function]);
	struct hook_call call;
	void *block;

	if (!slot)
		return real_of(thunk)(a, b, c, d, e, 0);
	call = allocation_begin(thunk->function, usable_size_for(thunk));
	block = call_allocated(&call, (void *)real_of(thunk)(a, b, c, d, e, 0), a);
	slot_leave(slot);
	return (uintptr_t)block;
}

INLINE bool is_passed_over(uintptr_t block)
{
	return __builtin_expect(sample_key((void *)block) <
					atomic_load_explicit(&passed_below, memory_order_relaxed),
				true);
}

static __attribute__((noinline, cold)) uintptr_t count_new_block(const struct thread_slot *slot,
								 uintptr_t block)
{
	if (is_counted((void *)block))
		block_count(usable_size_of(slot->state.usable_size, (void *)block), 1);
	return block;
}

static __attribute__((noinline)) uintptr_t call_inside(uintptr_t a, uintptr_t b, uintptr_t c,
						       uintptr_t d, struct thread_slot *slot,
						       const struct inject_thunk *thunk)
{
	uintptr_t result;

	slot_enter(slot);
	slot->state.inside = (uintptr_t)__builtin_frame_address(0);
	slot->state.usable_size = usable_size_for(thunk);
	result = real_of(thunk)(a, b, c, d, 0, 0);
	if (!is_passed_over(result))
		result = count_new_block(slot, result);
	slot->state.inside = 0;
	slot_leave(slot);
	return result;
}

/*
 * Returns this thread's slot if an allocation of this size needs no record, and counts its bytes.
 */
INLINE struct thread_slot *skip_sample(size_t size)
{
	uintptr_t key = thread_key();
	struct thread_slot *slot = &thread_slots[inject_thread_index(key, 0)];
	struct agent_thread *state = &slot->state;

	if (unlikely(atomic_load_explicit(&slot->head.key, memory_order_relaxed) != key ||
		     size >= state->until_sample || state->inside || state->pending_new.active))
		return NULL;
	state->until_sample -= size;
	return slot;
}

INLINE bool may_be_recorded(uintptr_t block)
{
	if (!is_passed_over(block))
		return block;
	return atomic_load_explicit(&sample_counts[sample_bucket((void *)block)],
				    memory_order_relaxed);
}

/* This hook is for a function with at most four arguments, of which the first is the size. */
uintptr_t hook_malloc(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
		      const struct inject_thunk *thunk)
{
	struct thread_slot *slot;

	if (unlikely(!is_armed()))
		return real_of(thunk)(a, b, c, d, e, (uintptr_t)thunk);
	slot = skip_sample(a);
	return slot ? call_inside(a, b, c, d, slot, thunk) : malloc_slowly(a, b, c, d, e, thunk);
}

static __attribute__((noinline)) uintptr_t free_slowly(uintptr_t a, uintptr_t b, uintptr_t c,
						       uintptr_t d, uintptr_t e,
						       const struct inject_thunk *thunk)
{
	struct thread_slot *slot = enter_thread(&heap_functions[thunk->function]);
	uintptr_t result;

	if (!slot)
		return real_of(thunk)(a, b, c, d, e, 0);
	count_free((void *)a, usable_size_for(thunk));
	slot->state.deleting = ~a;
	result = real_of(thunk)(a, b, c, d, e, 0);
	slot->state.deleting = slot->state.counted_free = 0;
	slot_leave(slot);
	return result;
}

uintptr_t hook_free(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
		    const struct inject_thunk *thunk)
{
	if (unlikely(!is_armed()))
		return real_of(thunk)(a, b, c, d, e, (uintptr_t)thunk);
	if (unlikely(may_be_recorded(a)))
		return free_slowly(a, b, c, d, e, thunk);
	return real_of(thunk)(a, b, c, d, e, (uintptr_t)thunk);
}

static __attribute__((noinline)) uintptr_t any_slowly(uintptr_t a, uintptr_t b, uintptr_t c,
						      uintptr_t d, uintptr_t e,
						      const struct inject_thunk *thunk)
{
	struct traced_call call = { { registers_here(), thunk->function,
				      .usable_size = usable_size_for(thunk) },
				    &heap_functions[thunk->function],
				    real_of(thunk),
				    { 0, a, b, c, d, e } };
	struct thread_slot *slot = enter_thread(call.row);
	uintptr_t result;

	if (!slot)
		return call.real(a, b, c, d, e, 0);
	result = trace_call(&call);
	scrub_if_scanned();
	slot_leave(slot);
	/* A scan would find the old block here. */
	*(volatile uintptr_t *)&call.arguments[call.row->old] = 0;
	return result;
}

uintptr_t hook_any(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
		   const struct inject_thunk *thunk)
{
	struct thread_slot *slot = NULL;
	size_t size;

	if (!is_armed())
		return real_of(thunk)(a, b, c, d, e, (uintptr_t)thunk);
	if (thunk->function == HEAP_REALLOC && !may_be_recorded(a))
		slot = skip_sample(b);
	else if (thunk->function == HEAP_CALLOC && !__builtin_mul_overflow(a, b, &size))
		slot = skip_sample(size);
	return slot ? call_inside(a, b, c, d, slot, thunk) : any_slowly(a, b, c, d, e, thunk);
}

/* Leaves word for the malloc() that the operator will call, with the stack as it is on entry. */
static void announce_new(struct thread_slot *slot, const struct saved_registers *saved, size_t size,
			 size_t alignment)
{
	struct pending_new *pending = &slot->state.pending_new;
	struct frame_registers entry = { (uintptr_t)hook_return, (uintptr_t)&saved->return_address,
					 saved->frame_pointer };
	bool is_own = saved->thunk->role == PATCHED_OWN_NEW;

	/* One form of operator new often calls another. */
	if ((pending->active && pending->size == size) ||
	    (!is_own && size < slot->state.until_sample &&
	     alignment < slot->state.until_sample - size))
		return;
	*pending = (struct pending_new){ true, { entry, saved->thunk->function }, size, alignment };
	slot->new_return = saved->return_address;
	slot->new_is_own = is_own;
}

/*
 * The C++ runtime has no unwind table for us, so no exception may pass through our frames. An
 * allocator's own operator is therefore tried in the form that does not throw, and the one that
 * does is jumped to only if that fails. The program's new_handler is hidden from the trial, so
 * that it runs as often as it would without us.
 */
INLINE const void *hook_new(struct thread_slot *slot, struct saved_registers *saved,
			    const struct traced_call *call)
{
	const struct inject_thunk *thunk = saved->thunk;
	size_t size = call->arguments[call->row->size];
	size_t alignment = MAX(call->arguments[call->row->alignment], 1);
	bool is_trial = thunk->nothrow != (uintptr_t)thunk->trampoline;
	uintptr_t block;

	if (call->row->count &&
	    __builtin_mul_overflow(size, call->arguments[call->row->count], &size))
		return thunk->trampoline;
	if (!thunk->nothrow) {
		announce_new(slot, saved, size, alignment);
		return thunk->trampoline;
	}
	if (!new_begin(&call->hook, size, alignment))
		return thunk->trampoline;
	slot->new_return = 0;
	slot->hides_new_handler = is_trial;
	block = ((any_fn *)thunk->nothrow)(size, alignment, alignment, 0, 0, 0);
	slot->hides_new_handler = false;
	new_end(&call->hook, (void *)block, size);
	if (!block && is_trial)
		return thunk->trampoline;
	saved->result = block;
	return hook_return;
}

/*
 * An allocator finds the handler by std::get_new_handler(), or by setting it and setting it back.
 */
const void *hook_new_handler(struct saved_registers *saved)
{
	const struct thread_slot *slot = thread_slot_find();

	if (!slot || !slot->hides_new_handler)
		return saved->thunk->trampoline;
	saved->result = 0;
	return hook_return;
}

static void note_mapping(struct traced_call *call, uintptr_t caller)
{
	uint64_t flags = module_flags(caller), size = call->arguments[call->row->size];
	struct abi_area *area = flags & MODULE_DORMANT ? connection_area() : NULL;

	call->by_allocator = flags & MODULE_ALLOCATES;
	if (area && call->row->action == HEAP_MAPS && call->arguments[4] & MAP_ANONYMOUS &&
	    size > area->largest_mapping)
		area->largest_mapping = size;
}

const void *hook_allocator(struct saved_registers *saved)
{
	const uintptr_t *given = saved->arguments;
	const struct heap_function *row = &heap_functions[saved->thunk->function];
	struct traced_call call = { { registers_here(), saved->thunk->function,
				      .usable_size = usable_size_for(saved->thunk) },
				    row,
				    real_of(saved->thunk),
				    { 0, given[0], given[1], given[2], given[3], given[4],
				      given[5] } };
	struct thread_slot *slot = enter_thread(row);
	const void *next;
	uintptr_t result;

	if (!slot)
		return saved->thunk->trampoline;
	if (row->action == HEAP_NEWS) {
		next = hook_new(slot, saved, &call);
		slot_leave(slot);
		return next;
	}
	if (heap_function_maps(row))
		note_mapping(&call, saved->return_address);
	result = trace_call(&call);
	scrub_if_scanned();
	slot_leave(slot);
	*(volatile uintptr_t *)&call.arguments[row->old] = 0;
	if (row->action != HEAP_FREES && row->action != HEAP_DELETES &&
	    row->action != HEAP_DESTROYS)
		saved->result = result;
	return hook_return;
}
