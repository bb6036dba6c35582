/* SPDX-License-Identifier: GPL-2.0 */
/* Joins the blocks that a trace knows with those that the allocators' own records list. */
#pragma once

#include "process_roots.h"

/* A listed block that is not traced takes this much memory, until its process has been marked. */
#define LISTED_BYTES_PER_BLOCK (sizeof(struct block) + MARKER_BYTES_PER_BLOCK)

/*
 * Fills in `heap->listed`, for a heap whose map has the traced blocks. The list is only a sample
 * if the other blocks would take more than `max_memory`.
 */
int listed_blocks_find(struct process_heap *heap, uint64_t max_memory);
/*
 * Gives the traced blocks their bounds, adds the others to the map with labels, and zeroes the
 * allocators' records in the image. That uses up the list.
 */
int listed_blocks_join(struct process_heap *heap);
