// SPDX-License-Identifier: GPL-2.0
/*
 * A source may learn a stack's slab cache only after its first objects. Those stay under the stack
 * that they came with, and each profile gets a twin of it that has the right cache.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "matcher_internal.h"

/* An item is one of these letters and then the name of the cache, interned as one text. */
#define RECLAIMABLE 'r'
#define UNRECLAIMABLE 'u'

static uint64_t key_of(const struct stack *stack)
{
	return hash_mix((uintptr_t)stack->site, hash_bytes(stack->cache, strlen(stack->cache), 0));
}

int found_caches_take(struct matcher *matcher, const struct event *event)
{
	const struct stack *stack = event->cache_found.stack;
	char text[MAX_EVENT_TEXT];
	const char *item;

	if (!stack || !stack->cache || !event->cache_found.name)
		return 0;
	snprintf(text, sizeof(text), "%c%s",
		 event->flags & EVENT_RECLAIMABLE ? RECLAIMABLE : UNRECLAIMABLE,
		 event->cache_found.name);
	item = stack_table_string(matcher->options.stacks, text, sizeof(text));
	return item ? hashmap_put(&matcher->found_caches, key_of(stack), (void *)item) : -ENOMEM;
}

static const char *item_of(const struct matcher *matcher, const struct stack *stack)
{
	return stack->cache ? hashmap_get(&matcher->found_caches, key_of(stack)) : NULL;
}

const char *found_caches_name(const void *matcher, const struct stack *stack)
{
	const char *item = item_of(matcher, stack);

	return item ? item + 1 : stack->cache;
}

static int correct(struct matcher *matcher, const struct stack **stack)
{
	const char *item = item_of(matcher, *stack);
	struct stack model = **stack;
	const struct stack *twin;

	if (!item)
		return 0;
	model.reclaimable = *item == RECLAIMABLE;
	model.cache = item + 1;
	twin = stack_table_intern(matcher->options.stacks, &model);
	if (twin && twin->detail != STACK_OVERFLOW)
		*stack = twin;
	return twin ? 0 : -ENOMEM;
}

int found_caches_apply(struct matcher *matcher, struct profile *profile)
{
	int err = 0;

	for (size_t i = 0; matcher->found_caches.count && i < profile->row_count && !err; i++)
		err = correct(matcher, &profile->rows[i].stack);
	for (size_t i = 0; matcher->found_caches.count && i < profile->object_count && !err; i++)
		err = correct(matcher, &profile->objects[i].stack);
	return err;
}
