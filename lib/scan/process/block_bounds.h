/* SPDX-License-Identifier: GPL-2.0 */
/* Decides how far a traced block reaches: its slack, and whether a pointer to its end keeps it. */
#pragma once

#include "process_roots.h"

/* This is what is known of the place of a block. */
struct block_place {
	/* Its allocator's records give it this size; or this is 0. */
	uint64_t usable;
	/* The next block in use starts here. */
	uint64_t next;
};

struct bounds_search {
	struct process_heap *heap;
	bool has_only_glibc;
	/* Some region has each of these traits. */
	uint32_t traits;
	struct range_list stale_links;
};

/* The heap's map has only the traced blocks so far. */
struct bounds_search block_bounds_start(struct process_heap *heap);
int block_bounds_set(struct bounds_search *search, struct block *block, struct block_place place);
/* Zeroes the allocator's links that have been found in the blocks' slack. */
void block_bounds_finish(struct bounds_search *search);

/* Tells whether the word before a block is a header of glibc's kind that fits its size. */
bool block_has_chunk_header(struct memory_image *image, const struct block *block);
