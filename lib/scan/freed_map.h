/*
 * The memory that blocks have ever taken up in one space, to the word. What of it is in no live
 * block is known to have been freed. It may forget a block, but never makes one up.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/hashmap.h"

/* A zeroed one is empty. */
struct footprint {
	struct table tracts;
};

/* Forgets the block if memory runs out, or if the footprint would outgrow `max_memory`. */
void footprint_add(struct footprint *footprint, uint64_t address, uint64_t size, size_t max_memory);
void footprint_clear(struct footprint *footprint);
/* `copy` must be empty. */
int footprint_copy(struct footprint *copy, const struct footprint *footprint);
size_t footprint_memory(const struct footprint *footprint);

/* Whether `start` is covered. `until` is how far the same holds, which is at most `end`. */
bool footprint_covers(const struct footprint *footprint, uint64_t start, uint64_t end,
		      uint64_t *until);
