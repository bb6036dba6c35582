// SPDX-License-Identifier: GPL-2.0
/*
 * Conservative marking. A block is pushed once, when it is first reached. In a heap of small blocks
 * the time goes into cache misses, so pointers are collected and then looked up together. The
 * search goes depth first, since a block often lies next to those that it points to.
 */
#include "mark.h"

#include <stdlib.h>
#include <string.h>

#include "block_graph.h"

#define WORD sizeof(uint64_t)
#define BLOCK_BATCH 32

struct marker {
	struct block_index index;
	struct block_graph graph; /* The graph is borrowed. */
	size_t stride;
	/* This has a bit for each reachable block, which is quicker to test than the block. */
	uint64_t *reached;
	/* These reachable blocks have yet to be searched. */
	uint32_t *stack;
	size_t depth;
	/* These pointers have yet to be looked up. */
	uint64_t pointers[MAX_LOOKUPS + FILTER_BATCH];
	size_t pointer_count;
	/* Those pointers may come from the allocator's own records. */
	bool suspects_allocator;
	struct memory memory;
};

bool memory_word(const struct memory *memory, uint64_t address, uint64_t *word)
{
	struct extent extent;

	if (!memory->find(memory->context, address, &extent) || extent.start > address)
		return false;
	memcpy(word, extent.bytes + (address - extent.start), WORD);
	return true;
}

bool memory_next(const struct memory *memory, uint64_t *start, uint64_t end, struct extent *extent)
{
	if (*start >= end || !memory->find(memory->context, *start, extent) || extent->start >= end)
		return false;
	if (extent->start < *start) {
		extent->bytes += *start - extent->start;
		extent->start = *start;
	}
	extent->end = MIN(extent->end, end);
	*start = extent->end;
	return true;
}

void memory_prefetch_few(const struct memory *memory, const uint64_t *pointers, size_t count)
{
	for (size_t i = 0; memory->prefetch && count <= PREFETCH_DISTANCE && i < count; i++)
		memory->prefetch(memory->context, pointers[i]);
}

static inline bool is_reached(const struct marker *marker, size_t block)
{
	return marker->reached[block / 64] >> block % 64 & 1;
}

static inline void reach(struct marker *marker, size_t block)
{
	if (is_reached(marker, block))
		return;
	marker->reached[block / 64] |= UINT64_C(1) << block % 64;
	marker->stack[marker->depth++] = (uint32_t)block;
	block_graph_prefetch_node(&marker->graph, block);
}

static struct marker *allocate_marker(size_t count)
{
	struct marker *marker = calloc(1, sizeof(*marker));

	if (!marker)
		return NULL;
	marker->stack = calloc(count + 1, sizeof(*marker->stack));
	marker->reached = calloc(count / 64 + 1, sizeof(*marker->reached));
	if (marker->stack && marker->reached)
		return marker;
	marker_free(marker);
	return NULL;
}

struct marker *marker_new_on_graph(struct block *blocks, const struct block_graph *graph)
{
	struct marker *marker = allocate_marker(graph->count);

	if (!marker)
		return NULL;
	marker->index.blocks = blocks;
	marker->index.count = graph->count;
	marker->graph = *graph;
	return marker;
}

struct marker *marker_new(struct block *blocks, size_t count, const struct memory *memory,
			  size_t stride)
{
	struct marker *marker = allocate_marker(count);

	if (!marker || block_index_init(&marker->index, blocks, count)) {
		marker_free(marker);
		return NULL;
	}
	marker->stride = stride;
	marker->memory = *memory;
	for (size_t i = 0; i < count; i++) {
		if (blocks[i].reachability == REACHABLE)
			reach(marker, i);
	}
	return marker;
}

void marker_free(struct marker *marker)
{
	if (!marker)
		return;
	block_index_release(&marker->index);
	free(marker->reached);
	free(marker->stack);
	free(marker);
}

const struct block *marker_block_before(const struct marker *marker, uint64_t address)
{
	return block_index_before(&marker->index, address);
}

bool marker_has_block_in(const struct marker *marker, uint64_t start, uint64_t end)
{
	const struct block *block = start < end ? marker_block_before(marker, end - 1) : NULL;

	return block && block->address + MAX(block->size, 1) > start;
}

void marker_build_graph(struct marker *marker, struct block_graph *graph,
			const struct graph_options *options)
{
	block_graph_build(graph, &marker->index, &marker->memory, options);
	marker->graph = *graph;
}

void marker_add_block(struct marker *marker, size_t block)
{
	reach(marker, block);
}

/* Here and below, `lost` is the lost block that the pointers are in, or else NULL. */
static void point_to(struct marker *marker, struct block *block, const struct block *lost)
{
	size_t index = (size_t)(block - marker->index.blocks);

	if (!lost) {
		block->reachability = REACHABLE;
		reach(marker, index);
	} else if (block != lost && !is_reached(marker, index)) {
		block->reachability = INDIRECTLY_LOST;
	}
}

static void follow_pointers(struct marker *marker, const struct block *lost)
{
	struct block *blocks[MAX_LOOKUPS];

	for (size_t done = 0; done < marker->pointer_count; done += MAX_LOOKUPS) {
		size_t count = MIN(marker->pointer_count - done, MAX_LOOKUPS);
		const uint64_t *pointers = marker->pointers + done;

		memory_prefetch_few(&marker->memory, pointers, count);
		block_index_before_each(&marker->index, pointers, count, blocks);
		for (size_t i = 0; i < count; i++) {
			struct block *block = blocks[i];

			if (!block || !block_contains(block, pointers[i]))
				continue;
			if (marker->suspects_allocator &&
			    block->end_rule == END_COUNTS_IN_PROGRAM &&
			    pointers[i] - block->address >= block_span(block))
				continue;
			point_to(marker, block, lost);
			if (block > marker->index.blocks && block_ends_at(block - 1, pointers[i]))
				point_to(marker, block - 1, lost);
		}
	}
	marker->pointer_count = 0;
}

/* Tries the words that start in the first `size` bytes. */
static void try_words(struct marker *marker, const unsigned char *bytes, size_t size,
		      const struct block *lost)
{
	for (size_t at = 0; at < size; at += FILTER_BATCH) {
		marker->pointer_count += address_filter_pick(
			&marker->index.filter, bytes + at, MIN(size - at, FILTER_BATCH),
			marker->stride, marker->pointers + marker->pointer_count);
		if (marker->pointer_count >= MAX_LOOKUPS)
			follow_pointers(marker, lost);
	}
}

static void try_range(struct marker *marker, uint64_t start, uint64_t end, const struct block *lost)
{
	struct extent extent;

	start += -start & (marker->stride - 1);
	while (memory_next(&marker->memory, &start, end, &extent))
		try_words(marker, extent.bytes, extent.end - extent.start, lost);
}

void marker_add_range(struct marker *marker, uint64_t start, uint64_t end)
{
	try_range(marker, start, end, NULL);
}

void marker_add_bytes(struct marker *marker, const void *bytes, size_t size)
{
	if (size >= WORD)
		try_words(marker, bytes, size - WORD + 1, NULL);
}

void marker_suspect_allocator(struct marker *marker, bool is_suspect)
{
	follow_pointers(marker, NULL);
	marker->suspects_allocator = is_suspect;
}

/* Returns how many of the blocks have no list, and leaves those in the batch. */
static size_t follow_edges(struct marker *marker, uint32_t *batch, size_t count)
{
	size_t unlisted = 0;
	struct edge_list edges;

	for (size_t i = 0; i < count; i++)
		block_graph_prefetch_edges(&marker->graph, batch[i]);
	for (size_t i = 0; i < count; i++) {
		if (!block_graph_edges(&marker->graph, batch[i], 0, &edges)) {
			batch[unlisted++] = batch[i];
			continue;
		}
		for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
			if (count < PREFETCH_DISTANCE)
				block_graph_prefetch_list(&marker->graph, batch[i],
							  *edge & EDGE_INDEX);
			reach(marker, *edge & EDGE_INDEX);
		}
	}
	return unlisted;
}

static void read_blocks(struct marker *marker, const uint32_t *batch, size_t count)
{
	const struct block *blocks = marker->index.blocks;
	const struct memory *memory = &marker->memory;

	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&blocks[batch[i]]);
	for (size_t i = 0; memory->prefetch && i < count; i++)
		memory->prefetch(memory->context, blocks[batch[i]].address);
	for (size_t i = 0; i < count; i++) {
		const struct block *block = &blocks[batch[i]];

		try_range(marker, block->address, block->address + block->size + block->slack,
			  NULL);
	}
}

/* With a list for every block, there is nothing to look up, and so nothing to do in batches. */
static void propagate_on_graph(struct marker *marker)
{
	const struct block_graph graph = marker->graph;
	uint32_t *const bottom = marker->stack, *top = bottom + marker->depth;
	uint64_t *const reached = marker->reached;

	while (top > bottom) {
		const uint32_t *list = graph.nodes + *--top;

		for (const uint32_t *edge = graph.edges + list[0], *end = graph.edges + list[1];
		     edge < end; edge++) {
			uint32_t block = *edge;
			uint64_t bit = UINT64_C(1) << block % 64;

			if (reached[block / 64] & bit)
				continue;
			reached[block / 64] |= bit;
			*top++ = block;
			prefetch_line(&graph.nodes[block]);
		}
	}
	marker->depth = 0;
}

void marker_propagate(struct marker *marker)
{
	if (!marker->memory.find) {
		propagate_on_graph(marker);
		return;
	}
	for (follow_pointers(marker, NULL); marker->depth; follow_pointers(marker, NULL)) {
		uint32_t batch[BLOCK_BATCH];
		size_t count = MIN(marker->depth, BLOCK_BATCH);

		for (size_t i = 0; i < count; i++)
			batch[i] = marker->stack[--marker->depth];
		read_blocks(marker, batch, follow_edges(marker, batch, count));
	}
}

bool marker_has_reached(const struct marker *marker, size_t block)
{
	return is_reached(marker, block);
}

bool marker_find_unreached(const struct marker *marker, size_t *block)
{
	for (size_t at = *block; at < marker->index.count; at += 64 - at % 64) {
		uint64_t unreached = ~marker->reached[at / 64] >> at % 64;

		if (unreached) {
			*block = at + (size_t)__builtin_ctzll(unreached);
			return *block < marker->index.count;
		}
	}
	return false;
}

bool marker_has_reached_all(const struct marker *marker)
{
	return !marker_find_unreached(marker, &(size_t){ 0 });
}

static void search_lost_block(struct marker *marker, size_t index)
{
	struct block *blocks = marker->index.blocks, *block = &blocks[index];
	struct edge_list edges;

	if (!block_graph_edges(&marker->graph, index, 0, &edges)) {
		try_range(marker, block->address, block->address + block->size, block);
		follow_pointers(marker, block);
		return;
	}
	for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
		if (!(*edge & EDGE_FROM_SLACK))
			point_to(marker, &blocks[*edge & EDGE_INDEX], block);
	}
}

void marker_finish(struct marker *marker)
{
	marker_propagate(marker);
	for (size_t i = 0; i < marker->index.count; i++) {
		if (is_reached(marker, i))
			marker->index.blocks[i].reachability = REACHABLE;
		else
			search_lost_block(marker, i);
	}
}
