/* The memory of a map of blocks. */
#include "heap_map.h"

#include <stdlib.h>

#include "util/array.h"

int heap_map_reset(struct heap_map *map, size_t capacity)
{
	heap_map_release(map);
	map->blocks = array_new_huge(capacity + 1, sizeof(*map->blocks));
	map->block_capacity = capacity;
	return map->blocks ? 0 : -ENOMEM;
}

void heap_map_release(struct heap_map *map)
{
	free(map->blocks);
	block_groups_release(&map->groups);
	*map = (struct heap_map){ 0 };
}
