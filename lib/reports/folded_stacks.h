/*
 * A profile's stacks as paths of names from the root, sorted so that equal starts lie together.
 * Where there are several spaces, each has a root frame. So have the uncertain objects.
 */
#pragma once

#include "model/totals.h"
#include "string_table.h"

struct path {
	const struct row *row;
	const uint32_t *names; /* outermost first */
	uint32_t length;
	uint32_t roots; /* how many of the names are root frames */
	int64_t before, after; /* weights, never negative; `before` only in a difference */
};

struct paths {
	struct path *items;
	size_t count;
	struct roster names;
	struct totals totals;
	struct arena *arena;
};

/* Leaves out rows that weigh nothing. Release the paths even after a failure. */
int paths_make(struct paths *paths, const struct profile *profile);
void paths_release(struct paths *paths);

/* How many names two paths share from the root. */
uint32_t paths_common(const struct path *a, const struct path *b);

static inline const char *paths_name(const struct paths *paths, uint32_t name)
{
	return paths->names.listed.items[name];
}
