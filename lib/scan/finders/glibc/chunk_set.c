// SPDX-License-Identifier: GPL-2.0
/* The memory of a set of chunks. */
#include "chunk_set.h"

#include <stdlib.h>

int chunk_set_add(struct chunk_set *set, uint64_t address)
{
	uint64_t bit = address % CHUNK_SET_SPAN / CHUNK_SET_GRAIN;

	if (address / CHUNK_SET_SPAN != set->last_span || !set->last_bitmap) {
		set->last_span = address / CHUNK_SET_SPAN;
		set->last_bitmap = hashmap_obtain(&set->bitmaps, set->last_span,
						  CHUNK_SET_SPAN / CHUNK_SET_GRAIN / 8);
	}
	if (!set->last_bitmap)
		return -ENOMEM;
	set->last_bitmap[bit / 64] |= UINT64_C(1) << bit % 64;
	set->count++;
	return 0;
}

void chunk_set_release(struct chunk_set *set)
{
	hashmap_clear(&set->bitmaps, free);
	*set = (struct chunk_set){ 0 };
}
