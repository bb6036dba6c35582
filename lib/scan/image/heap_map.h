/* The blocks of a process, and the contract of whatever finds them. */
#pragma once

#include "memory_image.h"

/* A zeroed map is empty. */
struct heap_map {
	/* The blocks are in order of address, and do not overlap. */
	struct block *blocks;
	size_t block_count, block_capacity;
	struct block_groups groups;
};

/* A finder tells which blocks are in use in an image. A trace is one, and knows their stacks. */
struct block_finder {
	int (*find)(void *context, struct memory_image *image, struct heap_map *map);
	void *context;
};

/* Empties the map, and makes room for so many blocks. What is not used is never touched. */
int heap_map_reset(struct heap_map *map, size_t capacity);
void heap_map_release(struct heap_map *map);

/* Returns NULL for a block that was not traced. */
static inline const struct stack *heap_map_stack(const struct heap_map *map,
						 const struct block *block)
{
	return map->groups.groups[block->group].stack;
}
