/* SPDX-License-Identifier: GPL-2.0 */
/* Guesses at the objects in memory that no known allocator accounts for. */
#pragma once

#include "scan/image/heap_map.h"

/*
 * Cuts the private memory outside the `known` ranges wherever a pointer leads, and adds the pieces
 * to the map, as far as there is room. They serve to find holders, and can never be called lost.
 * The ranges have been merged, and include the map's heaps.
 */
int guessed_blocks_add(struct heap_map *map, struct memory_image *image,
		       const struct range_list *known);
