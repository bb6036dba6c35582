// SPDX-License-Identifier: GPL-2.0
/* Interns unwound stacks, each under the name of the function that the program called. */
#include "uprobe_internal.h"
#include "util/hash.h"

static bool is_in_plain_new(const struct uprobe *uprobe, const struct mappings *mappings,
			    uint64_t address)
{
	uint64_t bias;
	const struct probe_plan *plan = files_at(uprobe, mappings, address, &bias);

	return plan && address - bias - plan->plain_new.address < plan->plain_new.size;
}

static const struct stack *intern(struct uprobe *uprobe, struct mappings *mappings,
				  const struct heap_function *function, uint32_t first)
{
	const struct unwound *unwound = &uprobe->unwound;
	struct stack_table *stacks = uprobe->heap.options.stacks;
	struct frame *frames[1 + UNWIND_MAX_DEPTH];
	struct stack model = {
		.frames = frames,
		.space = heap_function_maps(function) ? SPACE_MMAP : SPACE_HEAP,
	};

	if (is_in_plain_new(uprobe, mappings, unwound->addresses[first])) {
		function = heap_symbol_of("_Znwm").function;
		first++;
	}
	frames[model.depth++] = stack_table_label(stacks, heap_function_label(function));
	for (uint32_t i = first; i < unwound->depth && frames[model.depth - 1]; i++)
		frames[model.depth++] = mappings_frame(mappings, stacks, unwound->addresses[i]);
	return frames[model.depth - 1] ? stack_table_intern(stacks, &model) : NULL;
}

const struct stack *stacks_find(struct uprobe *uprobe, struct mappings *mappings,
				const struct heap_function *function, uint32_t first)
{
	const struct unwound *unwound = &uprobe->unwound;
	uint64_t hash = hash_bytes(unwound->addresses + first,
				   (unwound->depth - first) * sizeof(*unwound->addresses),
				   hash_mix(mappings_generation(mappings), (uintptr_t)function));
	const struct stack *stack = stack_table_recall(uprobe->heap.options.stacks, hash);

	uprobe->stacks_taken++;
	uprobe->stacks_cut += unwound->ran_out;
	if (stack)
		return stack;
	return stack_table_remember(uprobe->heap.options.stacks, hash,
				    intern(uprobe, mappings, function, first));
}
