/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A profile's stacks as paths of names from the root, sorted so that equal starts lie together.
 * Where there are several spaces, each has a root frame. So have the uncertain objects.
 */
#pragma once

#include "model/totals.h"
#include "string_table.h"

struct folded_stack {
	const struct row *row;
	const uint32_t *names; /* outermost first */
	uint32_t length;
	uint32_t roots; /* how many of the names are root frames */
	int64_t before, after; /* weights, never negative; `before` only in a difference */
};

struct folded_stacks {
	struct folded_stack *items;
	size_t count;
	struct string_table names;
	struct totals totals;
	struct arena *arena;
};

/* Returns a row with its weights, and no names. */
struct folded_stack folded_stack_weigh(const struct profile *profile, const struct row *row);

/*
 * Leaves out rows that weigh nothing. With `caches`, a slab stack ends in a frame for its cache.
 * Release the paths even after a failure.
 */
int folded_stacks_make(struct folded_stacks *paths, const struct profile *profile, bool caches);
void folded_stacks_release(struct folded_stacks *paths);

/* Returns how many names two paths share from the root. */
uint32_t folded_stacks_common(const struct folded_stack *a, const struct folded_stack *b);

static inline const char *folded_stacks_name(const struct folded_stacks *paths, uint32_t name)
{
	return paths->names.listed.items[name];
}
