// SPDX-License-Identifier: GPL-2.0
/* The totals of stacks and call sites. */
#include "stack_totals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/array.h"

void stack_totals_release(struct stack_totals *totals)
{
	for (size_t i = 0; i < totals->capacity; i++)
		free(totals->entries[i].lifetimes);
	free(totals->entries);
	free(totals->saved);
	hashmap_clear(&totals->sites, free);
	hashmap_clear(&totals->caches, free);
}

size_t stack_totals_memory(const struct stack_totals *totals)
{
	return totals->capacity * sizeof(*totals->entries) +
	       totals->saved_capacity * sizeof(*totals->saved) + hashmap_memory(&totals->sites) +
	       totals->sites.count * sizeof(struct site) + totals->lifetimes_memory;
}

int stack_totals_add_entry(struct stack_totals *totals, const struct stack *stack)
{
	uintptr_t key = stack->site ? (uintptr_t)stack->site : (uintptr_t)stack;
	struct site *site = hashmap_obtain(&totals->sites, key, sizeof(*site));
	size_t wanted = (size_t)stack->id + 1;
	struct lifetimes *lifetimes = NULL;

	if (!site || ARRAY_RESERVE(totals->entries, totals->capacity, wanted) ||
	    (totals->remembers && ARRAY_RESERVE(totals->saved, totals->saved_capacity, wanted)))
		return -ENOMEM;
	if (totals->counts_churn) {
		lifetimes = calloc(1, sizeof(*lifetimes));
		if (!lifetimes)
			return -ENOMEM;
		totals->lifetimes_memory += sizeof(*lifetimes);
	}
	site->frame = stack->site;
	totals->entries[stack->id] =
		(struct stack_entry){ .site = site, .lifetimes = lifetimes, .space = stack->space };
	return 0;
}

void stack_totals_remove_entry(struct stack_totals *totals, const struct stack *stack)
{
	free(hashmap_take(&totals->sites, (uintptr_t)stack));
	totals->entries[stack->id] = (struct stack_entry){ 0 };
}

int stack_totals_join_cache(struct stack_totals *totals, const struct stack *stack)
{
	struct stack_entry *entry = &totals->entries[stack->id];
	uint64_t key;

	if (!stack->cache)
		return 0;
	key = hash_bytes(stack->cache, strlen(stack->cache), 0);
	entry->cache = hashmap_obtain(&totals->caches, key, sizeof(*entry->cache));
	return entry->cache ? 0 : -ENOMEM;
}

/* Empties one part of a stack's totals, and returns what it held. */
static struct tally take_part(struct stack_totals *totals, uint32_t stack, enum object_state state)
{
	struct tally tally = totals->entries[stack].now.parts[state];

	if (!tally_empty(tally))
		stack_totals_subtract(totals, stack_totals_edit(totals, stack), state, tally);
	return tally;
}

void stack_totals_mark_lossy(struct stack_totals *totals)
{
	for (uint32_t stack = 0; stack < totals->capacity; stack++)
		stack_totals_add(totals, &totals->entries[stack], OBJECT_LOSSY,
				 take_part(totals, stack, OBJECT_LIVE));
}

void stack_totals_forget_folded(struct stack_totals *totals)
{
	for (uint32_t stack = 0; stack < totals->capacity; stack++) {
		take_part(totals, stack, OBJECT_EVICTED);
		take_part(totals, stack, OBJECT_LEFT_FOLDED);
	}
}

const struct state_totals *stack_totals_recall(const struct stack_totals *totals, uint32_t stack)
{
	const struct stack_entry *entry = &totals->entries[stack];
	uint64_t epoch = totals->epochs[entry->space];

	return epoch && totals->saved[stack].epoch == epoch ? &totals->saved[stack].then :
							      &entry->now;
}
