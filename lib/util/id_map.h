/* Numbers things in the order of their first use, as a file that lists them once needs. */
#pragma once

#include "hashmap.h"

/* A zeroed one is empty. */
struct id_map {
	struct hashmap numbers;
	const void **items; /* item n is number n + 1 */
	size_t count, capacity;
};

/* From 1 up; 0 for NULL, and for what has not been added. */
static inline size_t id_map_find(const struct id_map *id_map, const void *item)
{
	return (uintptr_t)hashmap_get(&id_map->numbers, (uintptr_t)item);
}

/* Does nothing with NULL, or with what it has already. */
int id_map_add(struct id_map *id_map, const void *item);
void id_map_release(struct id_map *id_map);
