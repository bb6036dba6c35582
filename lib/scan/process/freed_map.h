/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The memory that blocks have ever taken up in one space, to the word. What of it is in no live
 * block is known to have been freed. It may omit a block, but never has a false one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/hashmap.h"

/* A zeroed one is empty. */
struct freed_map {
	struct hashmap chunks;
};

/* Forgets the block if memory runs out, or if the map would outgrow `max_memory`. */
void freed_map_add(struct freed_map *freed_map, uint64_t address, uint64_t size, size_t max_memory);
void freed_map_clear(struct freed_map *freed_map);
/* `copy` must be empty. */
int freed_map_copy(struct freed_map *copy, const struct freed_map *freed_map);
size_t freed_map_memory(const struct freed_map *freed_map);

/* Whether `start` is covered. `until` is how far the same holds, which is at most `end`. */
bool freed_map_covers(const struct freed_map *freed_map, uint64_t start, uint64_t end,
		      uint64_t *until);
