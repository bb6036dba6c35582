/*
 * Finds the nodes that the words of some memory hold, and what else those words tell of it.
 *
 * Any aligned pointer into an object holds it. A block of pages is also held by a pointer into one
 * of its struct pages, by its physical address, and by a page table entry. It is never held by its
 * page's number, since nearly every small number is one.
 */
#pragma once

#include "ram_graph.h"

/* The caller gives the first part, and zeroes the rest. */
struct word_source {
	struct ram_graph *graph;
	/* The words become edges from this node. If it is NO_NUMBER, they are roots of this kind.
	 */
	uint32_t node;
	uint16_t root;
	/* The words only go into the checksum. */
	bool is_ignored;
	/* They may be entries of a page table that we do not walk, such as an IOMMU's. */
	bool may_be_table;
	/* Only pointers count: no numbers, and not the rule for split blocks. */
	bool is_strict;
	/* Optional. This gets the nodes that roots hold, which are then not marked. */
	void (*visit)(void *context, uint32_t node);
	void *context;

	uint64_t checksum;
	const struct symbol_start *symbols[GROUP_SYMBOLS];
	bool points_to_module;
	/* This is the node that was held last, plus one. */
	uint32_t last_held;
};

/* The bytes are aligned. If the graph has no room for an edge, that sets its `is_full`. */
void word_source_read(struct word_source *source, const void *bytes, size_t size);
