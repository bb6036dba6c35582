// SPDX-License-Identifier: GPL-2.0
/* The graph is built in one sweep over memory, in pieces that may span several small blocks. */
#include "block_graph.h"

#include <stdlib.h>

#include "text_end.h"
#include "util/array.h"

#define WORD sizeof(uint64_t)
/* Many pointers in one block are as quick to follow from memory, since their misses overlap. */
#define MAX_BLOCK_POINTERS 64
#define MEAN_BLOCK_EDGES 8
/* A pointer makes two edges at most. */
#define MAX_PENDING_EDGES (2 * (MAX_LOOKUPS + FILTER_BATCH))

struct graph_builder {
	struct block_graph *graph;
	const struct block_index *index;
	const struct graph_options *options;
	/* This filter passes pointers to untraced memory too. */
	struct address_filter filter;
	size_t edge_count, edge_capacity;
	/* So many blocks have had their first edge set. */
	size_t opened;

	/* The sweep is in this block, or before it. */
	size_t block, block_pointers;
	/* The slack of the earlier blocks ends here. */
	uint64_t passed;
	struct extent_tail tail;
	/* These have yet to be looked up. A source is a block's index, with an edge's flags. */
	uint64_t pointers[MAX_LOOKUPS + FILTER_BATCH];
	uint32_t sources[MAX_LOOKUPS + FILTER_BATCH];
	size_t pointer_count;
};

static uint64_t end_of_slack(const struct block *block)
{
	return block->address + block->size + block->slack;
}

/* Ends the lists of the blocks before this one. */
static inline void open_list(struct graph_builder *builder, size_t block)
{
	while (builder->opened <= block)
		builder->graph->nodes[builder->opened++] |= (uint32_t)builder->edge_count;
}

static inline void add_edge(struct graph_builder *builder, uint32_t source, const struct block *to)
{
	size_t from = source & EDGE_INDEX, target = (size_t)(to - builder->index->blocks);

	open_list(builder, from);
	if (target != from)
		builder->graph->edges[builder->edge_count++] =
			(uint32_t)target | (source & ~EDGE_INDEX);
}

static void look_up_pointers(struct graph_builder *builder)
{
	const struct graph_options *options = builder->options;
	struct block *blocks[MAX_LOOKUPS];

	for (size_t done = 0; done < builder->pointer_count; done += MAX_LOOKUPS) {
		size_t count = MIN(builder->pointer_count - done, MAX_LOOKUPS);
		const uint64_t *pointers = builder->pointers + done;

		block_index_before_each(builder->index, pointers, count, blocks);
		for (size_t i = 0; i < count; i++) {
			const struct block *block = blocks[i];
			uint32_t source = builder->sources[done + i];

			if (block && block_contains(block, pointers[i])) {
				add_edge(builder, source, block);
				if (block > builder->index->blocks &&
				    block_ends_at(block - 1, pointers[i]))
					add_edge(builder, source | EDGE_IRREGULAR, block - 1);
			} else if (!(source & EDGE_MAKES_NO_PATH) && options->is_untraced &&
				   options->is_untraced(options->context, pointers[i])) {
				builder->graph->nodes[source & EDGE_INDEX] |= NODE_POINTS_OUTSIDE;
			}
		}
	}
	builder->pointer_count = 0;
}

/* Moves on to the first block that ends after an address. Returns NULL if there is none. */
static inline const struct block *advance(struct graph_builder *builder, uint64_t address)
{
	const struct block *block = &builder->index->blocks[builder->block];

	for (; builder->block < builder->index->count; builder->block++, block++) {
		/* The sweep gives each word to one block, so this one would lack some. */
		if (block->address < builder->passed)
			builder->graph->nodes[builder->block] |= NODE_UNLISTED;
		if (address < end_of_slack(block))
			return block;
		builder->passed = MAX(builder->passed, end_of_slack(block));
		builder->block_pointers = 0;
	}
	return NULL;
}

static void collect_pointers(struct graph_builder *builder, const struct extent *extent)
{
	uint16_t offsets[FILTER_BATCH];
	size_t count =
		address_filter_locate(&builder->filter, extent->bytes, extent->end - extent->start,
				      builder->options->stride, offsets);

	for (size_t i = 0; i < count; i++) {
		uint64_t place = extent->start + offsets[i];
		const struct block *block = advance(builder, place);
		bool ends_text;

		if (!block || place < block->address)
			continue;
		if (++builder->block_pointers > MAX_BLOCK_POINTERS) {
			builder->graph->nodes[builder->block] |= NODE_UNLISTED;
			continue;
		}
		ends_text =
			place > block->address && text_ends_at(extent, offsets[i], &builder->tail);
		builder->pointers[builder->pointer_count] =
			address_filter_load(&builder->filter, extent->bytes + offsets[i]);
		builder->sources[builder->pointer_count++] =
			(uint32_t)builder->block | (place % WORD ? EDGE_IRREGULAR : 0) |
			(place - block->address >= block->size ? EDGE_FROM_SLACK : 0) |
			(ends_text ? EDGE_FROM_TEXT : 0);
	}
	builder->tail = extent_tail_of(extent);
	if (builder->pointer_count >= MAX_LOOKUPS)
		look_up_pointers(builder);
}

static void sweep(struct graph_builder *builder, const struct memory *memory)
{
	const struct block *block;
	struct extent extent;
	uint64_t at = 0;

	while ((block = advance(builder, at)) &&
	       builder->edge_count + MAX_PENDING_EDGES <= builder->edge_capacity) {
		if (builder->graph->nodes[builder->block] & NODE_UNLISTED) {
			at = end_of_slack(block);
			continue;
		}
		at = roundup(MAX(at, block->address), builder->options->stride);
		if (!memory_next(memory, &at, UINT64_MAX, &extent)) {
			at = UINT64_MAX;
			continue;
		}
		at = extent.end = extent.start + MIN(extent.end - extent.start, FILTER_BATCH);
		collect_pointers(builder, &extent);
	}
	look_up_pointers(builder);
	open_list(builder, builder->block);
	builder->graph->count = builder->block;
}

/* Returns false if the wider filter would strip other tags than the marker's, or be much slower. */
static bool widen_filter(struct graph_builder *builder, const struct memory *memory)
{
	const struct address_filter *narrow = &builder->index->filter;
	struct extent extent;

	builder->filter = *narrow;
	if (!builder->options->is_untraced)
		return true;
	for (uint64_t at = 0; memory_next(memory, &at, UINT64_MAX, &extent);)
		address_filter_add(&builder->filter, extent.start, extent.end - 1);
	return builder->filter.mask == narrow->mask &&
	       address_filter_is_vectored(&builder->filter) == address_filter_is_vectored(narrow);
}

void block_graph_build(struct block_graph *graph, const struct block_index *index,
		       const struct memory *memory, const struct graph_options *options)
{
	size_t room = MIN(options->max_memory / sizeof(uint32_t), NODE_FIRST_EDGE);
	size_t nodes = index->count + 1;
	struct graph_builder *builder =
		nodes < MIN(room, EDGE_INDEX) ? calloc(1, sizeof(*builder)) : NULL;

	if (!builder)
		return;
	builder->graph = graph;
	builder->index = index;
	builder->options = options;
	builder->edge_capacity = MIN(room - nodes, nodes * MEAN_BLOCK_EDGES + MAX_PENDING_EDGES);
	if (widen_filter(builder, memory)) {
		graph->nodes = array_new_huge(nodes, sizeof(*graph->nodes));
		graph->edges = array_new_huge(builder->edge_capacity, sizeof(*graph->edges));
	}
	if (graph->nodes && graph->edges)
		sweep(builder, memory);
	free(builder);
}

void block_graph_release(struct block_graph *graph)
{
	free(graph->nodes);
	free(graph->edges);
	*graph = (struct block_graph){ 0 };
}
