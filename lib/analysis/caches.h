/* SPDX-License-Identifier: GPL-2.0 */
/* Slab caches: what the rows hold of each, beside its change in /proc/slabinfo. */
#pragma once

#include "model/totals.h"

struct cache_total {
	const char *name; /* NULL for the rows whose cache is unknown */
	bool reclaimable;
	struct tally live; /* what the certain rows hold */
	int64_t uncertain_bytes;
	const struct cache_change *change; /* or NULL */
};

/* Unreclaimable caches come first. Then they go by the larger of their two figures. */
struct cache_totals {
	struct cache_total *items;
	size_t count, capacity;
};

/* Lists the caches of the rows, and those that grew in slabinfo. Free `items` even on failure. */
int cache_totals_make(struct cache_totals *totals, const struct profile *profile);

/* Tells whether an unreclaimable cache grew by much more than the rows explain. */
bool cache_is_unexplained(const struct cache_total *cache);

const struct cache_change *profile_find_cache(const struct profile *profile, const char *name);

static inline int64_t cache_growth(const struct cache_change *change)
{
	return change ? (int64_t)((uint64_t)change->after - (uint64_t)change->before) : 0;
}

/* Returns the space whose objects come from slab caches. With --alloc it may be the custom one. */
static inline enum space_kind space_of_caches(const struct origin *origin)
{
	return origin->spaces & 1U << SPACE_SLAB ? SPACE_SLAB : SPACE_CUSTOM;
}
