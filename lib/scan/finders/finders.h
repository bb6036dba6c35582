/* SPDX-License-Identifier: GPL-2.0 */
/* The finders that read an allocator's records. Each is the find() of a struct block_finder. */
#pragma once

#include "scan/image/heap_map.h"

int glibc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
int jemalloc_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
/* This is quick, since it reads no file. It is true for every process that uses jemalloc 5. */
bool jemalloc_may_have_started(struct memory_image *image);
/* Gives the blocks of all of those, and merges the ranges. */
int allocator_read_records(struct memory_image *image, struct heap_map *map);
/* Does the same, and gives the map a doubt too if the process uses another allocator. */
int allocator_find_blocks(void *context, struct memory_image *image, struct heap_map *map);
