/* SPDX-License-Identifier: GPL-2.0 */
/* Numbers things in the order of their first use, as a file that lists them once needs. */
#pragma once

#include "hashmap.h"

/* A zeroed map is empty. */
struct id_map {
	struct hashmap numbers;
	const void **items; /* item n is number n + 1 */
	size_t count, capacity;
};

/* Returns an item's number, from 1 up. Returns 0 for NULL, or if the item has not been added. */
static inline size_t id_map_find(const struct id_map *id_map, const void *item)
{
	return (uintptr_t)hashmap_get(&id_map->numbers, (uintptr_t)item);
}

/* Gives an item the next number, unless it is NULL or has a number already. */
int id_map_add(struct id_map *id_map, const void *item);
void id_map_release(struct id_map *id_map);
