/* The finders that read an allocator's records. Each is the find() of a struct block_finder. */
#pragma once

#include "scan/image/heap_map.h"

int glibc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
int jemalloc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
/*
 * Gives the blocks of all of those, and merges the ranges. The map gets a doubt too if the process
 * uses another allocator.
 */
int allocator_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
