/* The finders that read an allocator's records. Each is the find() of a struct block_finder. */
#pragma once

#include "scan/image/heap_map.h"

int glibc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
int jemalloc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
/* Gives the blocks of all of those, and merges the ranges. */
int allocator_read_records(struct memory_image *image, struct heap_map *map);
/* Does the same, and gives the map a doubt too if the process uses another allocator. */
int allocator_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
