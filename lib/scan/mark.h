/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Conservative marking: which blocks can be reached from the roots?
 *
 * A word that points into a block keeps it alive. If all blocks are below 2^47, its top bits are
 * ignored as a tag. The marker knows no target, and sees memory only through struct memory.
 */
#pragma once

#include "block.h"

/* A word that starts in an extent can be read whole, even if it ends after the last byte. */
struct extent {
	uint64_t start, end;
	const unsigned char *bytes;
};

struct memory {
	/*
	 * Finds the first extent that ends after `address`, which is valid until the next call.
	 * What lies in no extent holds no pointers.
	 */
	bool (*find)(void *context, uint64_t address, struct extent *extent);
	void *context;
	/* Optional. Hints that an address is about to be read. */
	void (*prefetch)(void *context, uint64_t address);
};

struct block_graph;
struct graph_options;
struct marker;

/* A marker takes this much memory for each block, beyond the block itself. */
#define MARKER_BYTES_PER_BLOCK (3 * sizeof(uint32_t) + 1)

/*
 * The blocks are in order of address, and do not overlap. A pointer may start at any multiple of
 * `stride`, which is 1 or 8. Returns NULL if memory runs out.
 */
struct marker *marker_new(struct block *blocks, size_t count, const struct memory *memory,
			  size_t stride);
/*
 * Makes a marker that reads no memory, since the caller's graph has a list for every block by the
 * time that it marks, with no flags. No block is a root yet, and marker_add_block() is the only way
 * to give one.
 */
struct marker *marker_new_on_graph(struct block *blocks, const struct block_graph *graph);
void marker_free(struct marker *marker);

/* These add roots: memory from `start` up to `end`, or bytes from elsewhere, such as registers. */
void marker_add_range(struct marker *marker, uint64_t start, uint64_t end);
void marker_add_bytes(struct marker *marker, const void *bytes, size_t size);
/* Makes a block a root, by its index. */
void marker_add_block(struct marker *marker, size_t block);
/* Says whether the roots that follow may be the allocator's own. At first they may not. */
void marker_suspect_allocator(struct marker *marker, bool is_suspect);

/* Returns the last block that starts at or before an address, or NULL. */
const struct block *marker_block_before(const struct marker *marker, uint64_t address);
/* Tells whether any block overlaps the memory from `start` up to `end`. */
bool marker_has_block_in(const struct marker *marker, uint64_t start, uint64_t end);

/* Fills in a zeroed graph, and follows pointers by it from now on. Marking needs no graph. */
void marker_build_graph(struct marker *marker, struct block_graph *graph,
			const struct graph_options *options);

/* Marks all that can be reached from the roots so far. More roots may follow. */
void marker_propagate(struct marker *marker);
bool marker_has_reached(const struct marker *marker, size_t block);
/* Moves an index up to the next block that has not been reached. Returns false if there is none. */
bool marker_find_unreached(const struct marker *marker, size_t *block);
bool marker_has_reached_all(const struct marker *marker);
/* Sets the reachability of every block. */
void marker_finish(struct marker *marker);

/* Finds the next extent from `start` up to `end`, cut to fit, and moves `start` past it. */
bool memory_next(const struct memory *memory, uint64_t *start, uint64_t end, struct extent *extent);
/* In a list, each pointer waits for the last. So if these are few, their targets are prefetched. */
void memory_prefetch_few(const struct memory *memory, const uint64_t *pointers, size_t count);
/* Reads a word. Returns false if it lies in no extent. */
bool memory_word(const struct memory *memory, uint64_t address, uint64_t *word);
