/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the nodes that the words of some memory hold, and what else those words tell of it.
 *
 * Any pointer into an object holds it. The first pass tries aligned words, and later ones try every
 * byte. A percpu area is also held by its __percpu pointer. A block of pages is also held by a
 * pointer into one of its struct pages, by its physical address, and by a page table entry. It is
 * never held by its page's number, since nearly every small number is one. For a large block,
 * large_blocks.c has stricter rules.
 */
#pragma once

#include "ram_graph.h"

/* The caller gives the first part, and zeroes the rest. */
struct word_source {
	struct ram_graph *graph;
	/* The words become edges from this node. With NO_NUMBER, they are roots of this kind. */
	uint32_t node;
	uint16_t root;
	/* They may be entries of a page table that we do not walk, such as an IOMMU's. */
	bool may_be_table;
	/* Only pointers count, and no physical addresses. */
	bool is_strict;
	/* The node is one object, unlike a block or an area, so its symbols tell its type. */
	bool is_typed;
	/* Optional. This gets the nodes that roots hold, which are then not marked. */
	void (*visit)(void *context, uint32_t node);
	void *context;

	uint64_t checksum;
	const struct symbol_start *symbols[GROUP_SYMBOLS];
	bool points_to_module;
};

/* Each of these two starts the source afresh, but for its graph and its way to visit. */
void word_source_begin_root(struct word_source *source, size_t root);
/* Nodes are read in the order of their numbers. */
void word_source_begin_node(struct word_source *source, uint32_t node);
/* The bytes are aligned. If the graph has no room for an edge, that sets its `failure`. */
void word_source_read(struct word_source *source, const void *bytes, size_t size);
/* Returns false if the node has changed since the first pass, and must be read again as a root. */
bool word_source_end_node(struct word_source *source, const struct ram_shape *shape);

/*
 * Reads each object of a slab that is not free. Its first is the node `first`, which may be
 * NO_NUMBER. An object that is not judged is a root of this kind.
 */
void word_source_read_slab(struct word_source *source, const struct slub_slab *slab,
			   const struct ram_shape *shape, uint32_t first, size_t root);
