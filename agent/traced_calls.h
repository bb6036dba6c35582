/* SPDX-License-Identifier: GPL-2.0 */
/* A call to any function of the allocator table, whichever way it has reached the agent. */
#pragma once

#include "agent.h"

#define CALL_ARGUMENTS 6

/* All of them take only integers and pointers, in registers, so one type can pass on any. */
typedef uintptr_t any_fn(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
			 uintptr_t f);

struct traced_call {
	/* This is taken in our outermost frame. `function` is the index of the row. */
	struct hook_call hook;
	const struct heap_function *row;
	any_fn *real;
	uintptr_t arguments[1 + CALL_ARGUMENTS]; /* numbered from 1; element 0 is always 0 */
	bool by_allocator; /* a mapping that the allocator makes for its heap */
};

#pragma GCC visibility push(hidden)

/* Calls the real function, records what it does, and returns its result. */
uintptr_t trace_call(struct traced_call *call);

#pragma GCC visibility pop

/*
 * The real operator new may throw through us, or run a new_handler that frees and allocates, so it
 * is not treated as the inside of an allocator. If it calls malloc(), that call is recorded, under
 * our name and with our stack. If it does not, as with jemalloc, new_end() records its result.
 * Returns false if the call is part of another, and needs no new_end().
 */
INLINE bool new_begin(const struct hook_call *call, size_t size, size_t alignment)
{
	struct pending_new *pending = &self.pending_new;

	/* One form of operator new often calls another. */
	if (is_inside(call, self.inside) || (pending->active && pending->size == size &&
					     is_inside(call, pending->call.registers.fp)))
		return false;
	self.inside = 0;
	*pending = (struct pending_new){ true, *call, size, alignment };
	self.last_size = 0;
	return true;
}

INLINE void *new_end(const struct hook_call *call, void *block, size_t size)
{
	self.pending_new.active = false;
	/* A replacement of the program's own may put a header in front of what it returns. */
	if (block && (uintptr_t)block - ~self.last_block >= self.last_size)
		count_allocation(call, block, size);
	else
		scrub_if_scanned();
	return block;
}
