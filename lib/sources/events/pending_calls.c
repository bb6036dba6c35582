// SPDX-License-Identifier: GPL-2.0
/* Keeps a short stack for each thread that is inside a probed call, and none for the others. */
#include "pending_calls.h"

#include <stdlib.h>

#define MAX_NESTING 16

struct call_stack {
	size_t depth;
	struct pending_call calls[MAX_NESTING];
};

int pending_calls_push(struct pending_calls *calls, uint64_t thread,
		       const struct pending_call *entry)
{
	struct call_stack *stack = hashmap_get(&calls->threads, thread);

	if (!stack) {
		if (!calls->spare)
			calls->spare = calloc(1, sizeof(*calls->spare));
		stack = calls->spare;
		if (!stack || hashmap_put(&calls->threads, thread, stack))
			return -ENOMEM;
		calls->spare = NULL;
	}
	if (stack->depth == MAX_NESTING)
		memmove(stack->calls, stack->calls + 1, --stack->depth * sizeof(*entry));
	stack->calls[stack->depth++] = *entry;
	return 0;
}

bool pending_calls_pop(struct pending_calls *calls, uint64_t thread, const void *probe,
		       uint64_t frame, struct pending_call *entry)
{
	struct call_stack *stack = hashmap_get(&calls->threads, thread);
	size_t depth = stack ? stack->depth : 0;

	while (depth &&
	       (stack->calls[depth - 1].probe != probe || stack->calls[depth - 1].frame != frame))
		depth--;
	if (!depth)
		return false;
	stack->depth = depth - 1;
	*entry = stack->calls[stack->depth];
	if (!stack->depth) {
		free(calls->spare);
		calls->spare = hashmap_take(&calls->threads, thread);
	}
	return true;
}

void pending_calls_clear(struct pending_calls *calls)
{
	hashmap_clear(&calls->threads, free);
	free(calls->spare);
	calls->spare = NULL;
}
