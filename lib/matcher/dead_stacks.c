// SPDX-License-Identifier: GPL-2.0
/*
 * Releases the stacks that hold nothing, so that a program with ever new stacks, as one that
 * recurses over its input, does not fill the table. No live total and no history changes. What such
 * stacks have allocated moves to one stack that stands for them all.
 */
#include <errno.h>

#include "growth/growth.h"
#include "matcher_internal.h"
#include "util/base.h"

/* A sweep comes after this many new stacks, or after half as many as the last one has kept. */
#define SWEEP_STEP 4096
/* A stack stays if it has allocated more than this part of all bytes. */
#define NOTABLE_PARTS 1024
#define STAND_IN_LABEL "[rare stacks with nothing live]"

struct stack_sweep {
	struct matcher *matcher;
	const struct hashmap *in_use;
	const struct stack *stand_in;
	int64_t notable_bytes;
};

static bool holds_nothing(const struct stack_entry *entry)
{
	for (enum object_state state = 0; state < OBJECT_STATES; state++) {
		if (!tally_empty(entry->now.parts[state]))
			return false;
	}
	return !entry->site->live;
}

static bool release_if_dead(void *context, const struct stack *stack)
{
	const struct stack_sweep *sweep = context;
	struct matcher *matcher = sweep->matcher;
	struct stack_totals *totals = &matcher->totals;
	const struct stack_entry *entry;

	if (stack->space != SPACE_HEAP || stack->site || stack->detail != STACK_FULL ||
	    stack == sweep->stand_in || !stack_totals_has_entry(totals, stack->id) ||
	    hashmap_get(sweep->in_use, (uintptr_t)stack))
		return false;
	entry = &totals->entries[stack->id];
	if (!holds_nothing(entry) || entry->now.allocated.bytes > sweep->notable_bytes ||
	    (matcher->growth && !growth_forget(matcher->growth, stack->id)))
		return false;
	if (matcher->turnover)
		turnover_forget(matcher->turnover, stack->id);
	tally_add(&totals->entries[sweep->stand_in->id].now.allocated, entry->now.allocated);
	stack_totals_remove_entry(totals, stack);
	return true;
}

static const struct stack *make_stand_in(struct matcher *matcher)
{
	struct frame *label = stack_table_label(matcher->options.stacks, STAND_IN_LABEL);
	struct stack model = { &label, .depth = 1, .space = SPACE_HEAP };
	const struct stack *stack =
		label ? stack_table_intern(matcher->options.stacks, &model) : NULL;

	if (!stack || stack_totals_has_entry(&matcher->totals, stack->id))
		return stack;
	return stack_totals_add_entry(&matcher->totals, stack) ? NULL : stack;
}

bool matcher_wants_sweep(const struct matcher *matcher)
{
	size_t kept = matcher->stacks_kept;

	if (matcher->options.moment != MOMENT_END || matcher->options.counts_churn)
		return false;
	return stack_table_count(matcher->options.stacks) >= kept + MAX(SWEEP_STEP, kept / 2);
}

int matcher_sweep_stacks(struct matcher *matcher, const struct hashmap *in_use)
{
	struct stack_sweep sweep = { matcher, in_use, make_stand_in(matcher) };

	if (!sweep.stand_in)
		return -ENOMEM;
	for (size_t i = 0; i < matcher->totals.capacity; i++)
		sweep.notable_bytes +=
			matcher->totals.entries[i].now.allocated.bytes / NOTABLE_PARTS;
	stack_table_sweep(matcher->options.stacks, release_if_dead, &sweep);
	matcher->stacks_kept = stack_table_count(matcher->options.stacks);
	return 0;
}
