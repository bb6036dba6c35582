// SPDX-License-Identifier: GPL-2.0
/* Applies the patterns of --only to whole stacks. */
#include "only.h"

#include <errno.h>
#include <string.h>

#include "stack_pattern.h"
#include "util/arena.h"

/* A snapshot may come with patterns of its own. */
static int note_pattern(struct profile *profile, const char *pattern, bool matched)
{
	struct selection *entry = profile->only;

	while (entry < profile->only + profile->only_count && strcmp(entry->pattern, pattern) != 0)
		entry++;
	if (entry == profile->only + profile->only_count) {
		entry->pattern = arena_string(profile->arena, pattern);
		if (!entry->pattern)
			return -ENOMEM;
		profile->only_count++;
	}
	entry->matched |= matched;
	return 0;
}

/* Adds the stacks that match to `kept`. */
static int apply_pattern(struct profile *profile, const char *pattern, struct hashmap *kept)
{
	struct stack_filter filter = { &pattern, 1 };
	bool matched = false;
	int err = 0;

	for (size_t i = 0; !err && i < profile->row_count; i++) {
		const struct stack *stack = profile->rows[i].stack;
		size_t first = filter.count;

		if (stack->detail != STACK_OVERFLOW)
			err = stack_filter_match(&filter, stack, &first);
		matched |= first == 0;
		if (!err && (first == 0 || stack->detail == STACK_OVERFLOW))
			err = hashmap_put(kept, (uintptr_t)stack, kept);
	}
	stack_filter_release(&filter);
	return err ? err : note_pattern(profile, pattern, matched);
}

static void drop_the_rest(struct profile *profile, const struct hashmap *kept)
{
	size_t count = 0;

	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (hashmap_get(kept, (uintptr_t)row->stack))
			profile->rows[count++] = *row;
		else if ((row->stack->detail != STACK_FULL || !row->stack->depth) &&
			 (row->live.bytes > 0 || row->live.objects > 0))
			profile_add_missing(profile, MISSING_STACKS, NULL);
	}
	profile->row_count = count;
	count = 0;
	for (size_t i = 0; i < profile->object_count; i++) {
		if (hashmap_get(kept, (uintptr_t)profile->objects[i].stack))
			profile->objects[count++] = profile->objects[i];
	}
	profile->object_count = count;
}

int profile_keep_only(struct profile *profile, const struct option_list *patterns)
{
	struct hashmap kept = { 0 };
	struct selection *only;
	int err = 0;

	if (!patterns->count)
		return 0;
	only = arena_alloc(profile->arena, profile->only_count + patterns->count, sizeof(*only));
	if (!only)
		return -ENOMEM;
	for (size_t i = 0; i < profile->only_count; i++)
		only[i] = profile->only[i];
	profile->only = only;
	for (size_t i = 0; !err && i < patterns->count; i++)
		err = apply_pattern(profile, patterns->items[i], &kept);
	if (!err)
		drop_the_rest(profile, &kept);
	hashmap_clear(&kept, NULL);
	return err;
}
