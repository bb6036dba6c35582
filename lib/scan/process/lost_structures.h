/* SPDX-License-Identifier: GPL-2.0 */
/* Finds which lost block heads each lost structure, so that its parts can be shown as one leak. */
#pragma once

#include "scan/block_graph.h"
#include "scan/holders.h"
#include "scan/image/heap_map.h"

/*
 * The blocks have been marked. For each stack of blocks that other lost blocks point to, this
 * appends a path with no root and one step: the stack that heads most of their bytes. A cycle is
 * headed by any one of its blocks. It takes 8 bytes for each block, and follows only the pointers
 * in the graph.
 */
int lost_structures_find(const struct heap_map *map, const struct block_graph *graph,
			 struct holder_path **paths, size_t *count);
