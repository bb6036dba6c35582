/* The totals of stacks and call sites. */
#include "stack_totals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/array.h"

void stack_totals_release(struct stack_totals *totals)
{
	free(totals->entries);
	free(totals->saved);
	hashmap_clear(&totals->sites, free);
	hashmap_clear(&totals->caches, free);
}

size_t stack_totals_memory(const struct stack_totals *totals)
{
	return totals->capacity * sizeof(*totals->entries) +
	       totals->saved_capacity * sizeof(*totals->saved) + hashmap_memory(&totals->sites) +
	       totals->sites.count * sizeof(struct site);
}

int stack_totals_add_entry(struct stack_totals *totals, const struct stack *stack)
{
	uintptr_t key = stack->site ? (uintptr_t)stack->site : (uintptr_t)stack;
	struct site *site = hashmap_get(&totals->sites, key);
	size_t wanted = (size_t)stack->id + 1;

	if (ARRAY_RESERVE(totals->entries, totals->capacity, wanted) ||
	    (totals->remembers && ARRAY_RESERVE(totals->saved, totals->saved_capacity, wanted)))
		return -ENOMEM;
	if (!site) {
		site = calloc(1, sizeof(*site));
		if (!site || hashmap_put(&totals->sites, key, site)) {
			free(site);
			return -ENOMEM;
		}
		site->frame = stack->site;
	}
	totals->entries[stack->id] = (struct stack_entry){ .site = site, .space = stack->space };
	return 0;
}

int stack_totals_join_cache(struct stack_totals *totals, const struct stack *stack)
{
	struct own_cache *cache;
	uint64_t key;

	if (!stack->cache)
		return 0;
	key = hash_bytes(stack->cache, strlen(stack->cache), 0);
	cache = hashmap_get(&totals->caches, key);
	if (!cache) {
		cache = calloc(1, sizeof(*cache));
		if (!cache || hashmap_put(&totals->caches, key, cache)) {
			free(cache);
			return -ENOMEM;
		}
	}
	totals->entries[stack->id].cache = cache;
	return 0;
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
