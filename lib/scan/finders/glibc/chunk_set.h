/* SPDX-License-Identifier: GPL-2.0 */
/* A set of chunks: one bit for each place where a chunk can start, near those that it has. */
#pragma once

#include <errno.h>

#include "util/hashmap.h"

#define CHUNK_SET_GRAIN 16
/* One bitmap covers this many bytes of memory. */
#define CHUNK_SET_SPAN (UINT64_C(1) << 17)

/* A zeroed set is empty. */
struct chunk_set {
	struct hashmap bitmaps;
	uint64_t count;
	/* Most lookups are close to the last one. Its bitmap is NULL if that span has no chunk. */
	uint64_t last_span, *last_bitmap;
};

/* Adds a chunk that is not there yet. */
int chunk_set_add(struct chunk_set *set, uint64_t address);
void chunk_set_release(struct chunk_set *set);

static inline bool chunk_set_has(struct chunk_set *set, uint64_t address)
{
	uint64_t bit = address % CHUNK_SET_SPAN / CHUNK_SET_GRAIN;

	if (address / CHUNK_SET_SPAN != set->last_span) {
		set->last_span = address / CHUNK_SET_SPAN;
		set->last_bitmap = hashmap_get(&set->bitmaps, set->last_span);
	}
	return set->last_bitmap && set->last_bitmap[bit / 64] >> bit % 64 & 1;
}
