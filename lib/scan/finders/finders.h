/* The finders that read an allocator's records. Each is the find() of a struct block_finder. */
#pragma once

#include "scan/image/heap_map.h"

int glibc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
int jemalloc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
