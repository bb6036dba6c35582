/* A short stack for each thread that is inside a probed call, and none for the others. */
#include "pending_calls.h"

#include <stdlib.h>

#define DEEPEST_NESTING 16

struct entry_stack {
	size_t depth;
	struct entry entries[DEEPEST_NESTING];
};

int entries_push(struct entries *entries, uint64_t thread, const struct entry *entry)
{
	struct entry_stack *stack = table_get(&entries->threads, thread);

	if (!stack) {
		if (!entries->spare)
			entries->spare = calloc(1, sizeof(*entries->spare));
		stack = entries->spare;
		if (!stack || table_put(&entries->threads, thread, stack))
			return -ENOMEM;
		entries->spare = NULL;
	}
	if (stack->depth == DEEPEST_NESTING)
		memmove(stack->entries, stack->entries + 1, --stack->depth * sizeof(*entry));
	stack->entries[stack->depth++] = *entry;
	return 0;
}

bool entries_pop(struct entries *entries, uint64_t thread, const void *probe, uint64_t frame,
		 struct entry *entry)
{
	struct entry_stack *stack = table_get(&entries->threads, thread);
	size_t depth = stack ? stack->depth : 0;

	while (depth && (stack->entries[depth - 1].probe != probe ||
			 stack->entries[depth - 1].frame != frame))
		depth--;
	if (!depth)
		return false;
	stack->depth = depth - 1;
	*entry = stack->entries[stack->depth];
	if (!stack->depth) {
		free(entries->spare);
		entries->spare = table_take(&entries->threads, thread);
	}
	return true;
}

void entries_clear(struct entries *entries)
{
	table_clear(&entries->threads, free);
	free(entries->spare);
	entries->spare = NULL;
}
