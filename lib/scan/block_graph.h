/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The pointers between blocks, as lists of indexes. To follow pointers through memory takes three
 * cache misses in a row for each. So the blocks are read once, in order of address, and both
 * marking and the search for holders then walk these lists, which are small.
 *
 * It is only a short cut: a block with no list is read from memory.
 */
#pragma once

#include "block_index.h"

/* An edge is the index of a block, together with these flags. */
/* The pointer lies past the end of its own block. */
#define EDGE_FROM_SLACK (1U << 31)
/* The pointer is not aligned, or it leads just past the end of the block. */
#define EDGE_IRREGULAR (1U << 30)
/* A text ends in the pointer's word. */
#define EDGE_FROM_TEXT (1U << 29)
#define EDGE_INDEX (EDGE_FROM_TEXT - 1)
#define EDGE_MAKES_NO_PATH (EDGE_FROM_SLACK | EDGE_IRREGULAR)

/* A node is the index of a block's first edge, together with these flags. */
#define NODE_UNLISTED (1U << 31)
/* The block points to untraced memory, which the edges do not show. */
#define NODE_POINTS_OUTSIDE (1U << 30)
#define NODE_FIRST_EDGE (NODE_POINTS_OUTSIDE - 1)

/* A list's next steps are prefetched only if each goes no further than this many blocks. */
#define MAX_LIST_STRIDE ((size_t)64)

/* A zeroed graph has no lists. */
struct block_graph {
	/* There is one more node than `count`. */
	uint32_t *nodes;
	/* Only the first so many blocks have a list. */
	size_t count;
	uint32_t *edges;
};

struct graph_options {
	uint64_t max_memory;
	/* A pointer may start at any multiple of this, which is 1 or 8. */
	size_t stride;
	/* Optional. Tells whether an address in no block is in an object that was not traced. */
	bool (*is_untraced)(void *context, uint64_t address);
	void *context;
};

struct edge_list {
	const uint32_t *first, *end;
};

/* The blocks and their memory must not change afterwards. */
void block_graph_build(struct block_graph *graph, const struct block_index *index,
		       const struct memory *memory, const struct graph_options *options);
void block_graph_release(struct block_graph *graph);

/* Returns false if the block has no list, or has any of the `unwanted` flags. */
static inline bool block_graph_edges(const struct block_graph *graph, size_t block,
				     uint32_t unwanted, struct edge_list *list)
{
	if (block >= graph->count || graph->nodes[block] & (NODE_UNLISTED | unwanted))
		return false;
	*list = (struct edge_list){ graph->edges + (graph->nodes[block] & NODE_FIRST_EDGE),
				    graph->edges + (graph->nodes[block + 1] & NODE_FIRST_EDGE) };
	return true;
}

/* These are two steps, which need time between them for the node to arrive. */
static inline void block_graph_prefetch_node(const struct block_graph *graph, size_t block)
{
	if (block < graph->count)
		prefetch_line(&graph->nodes[block]);
}

static inline void block_graph_prefetch_edges(const struct block_graph *graph, size_t block)
{
	if (block < graph->count)
		prefetch_line(&graph->edges[graph->nodes[block] & NODE_FIRST_EDGE]);
}

/*
 * In a list, each step waits for the last. But its nodes were often allocated at a steady pace, so
 * this prefetches where the next steps would lead. Returns that block, which may not exist.
 */
static inline size_t block_graph_prefetch_list(const struct block_graph *graph, size_t from,
					       size_t to)
{
	size_t distance = (to - from) * PREFETCH_DISTANCE;

	if (to - from + MAX_LIST_STRIDE > 2 * MAX_LIST_STRIDE)
		return SIZE_MAX;
	block_graph_prefetch_node(graph, to + 2 * distance);
	block_graph_prefetch_edges(graph, to + distance);
	return to + distance;
}
