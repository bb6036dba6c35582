/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Marks a batch of the kernel's objects: slab objects, blocks of pages, vmalloc areas and percpu
 * areas. These are the nodes. All other memory of the kernel, with the objects outside the batch,
 * is roots.
 *
 * The first pass reads RAM once, in order of address, and keeps the pointers between nodes as a
 * graph. What it does not reach is a suspect. A later pass takes every node but the suspects for a
 * root too. A suspect that any pass reaches, or finds changed or gone, is cleared for good. So a
 * pointer that one pass misses does no harm.
 */
#pragma once

#include "ram_map.h"
#include "scan/block_graph.h"
#include "symbol_starts.h"
#include "util/units.h"

#define GROUP_SYMBOLS 2
#define MAX_CHECKS 63
/* A smaller block may be cut into fragments, each of which holds it. */
#define MIN_LARGE_PAGES 16
/*
 * The kernel loses a few objects as it boots. So a loss counts only if it has this many objects or
 * bytes, or points to a module.
 */
#define MIN_LOST_OBJECTS 64
#define MIN_LOST_BYTES ((int64_t)MIB)

/* These say what has held a node, other than the nodes of the batch. */
enum ram_root {
	ROOT_NONE,
	ROOT_CHANGE, /* The node has changed or gone, so somebody has it. */
	ROOT_OTHER,
	ROOT_MAPPING,
	ROOT_DESCRIPTOR,
	ROOT_PERCPU,
	ROOT_RESERVED,
	ROOT_PAGE_CACHE,
	/* A family's number is added to this. Some of its objects were not nodes. */
	ROOT_FAMILY,
};

struct ram_node {
	uint32_t checksum;
	/* This is an enum ram_root: the first that was found. */
	uint16_t root;
	/* This is the last pass that found it allocated. If it is 0, the node is a free slot. */
	uint8_t sighted;
	bool is_suspect : 1;
	bool points_to_module : 1;
	/* This pass has checked so many references into a large block. */
	uint8_t checks : 6;
};

/* The objects of a group have one shape or are areas, and point to the same symbols. */
struct ram_group {
	/* This is NULL for vmalloc's areas, whose one symbol is their caller. */
	const struct ram_shape *shape;
	const struct symbol_start *symbols[GROUP_SYMBOLS];
};

struct ram_graph {
	/* The caller gives these two, and zeroes the rest. */
	struct ram_map *map;
	struct symbol_starts *symbols;

	/* A node has the same index in these three. A block's group is an index of `groups`. */
	struct block *blocks;
	struct ram_node *nodes;
	struct block_graph graph;
	size_t count, capacity;
	size_t edge_count, edge_capacity;
	/* The nodes before this one have their lists of edges. */
	size_t listed;
	struct ram_group *groups;
	size_t group_count, group_capacity;
	struct hashmap group_numbers;
	uint32_t last_group;
	/* This is why a sweep could not add an edge or a group. */
	int failure;
	struct marker *marker;

	unsigned int passes;
	struct tally suspects;
	bool suspects_point_to_module;
	/* The first pass could not tell the free objects in so many of the slabs. */
	size_t slabs, unknown_slabs;
};

/* Returns how many objects a batch is likely to have room for. */
uint64_t ram_graph_room(const struct ram_map *map);
/*
 * Makes nodes of the objects whose positions, as in struct ram_family, lie in a range. A map has
 * one graph at a time. Close it even on failure.
 */
int ram_graph_open(struct ram_graph *graph, struct address_range positions);
void ram_graph_close(struct ram_graph *graph);

/* The first pass fails with -E2BIG if the nodes have more pointers than there is room for. */
int ram_graph_pass(struct ram_graph *graph);
/* Ends the passes, and sets the reachability of every block. A free slot is reachable. */
void ram_graph_finish(struct ram_graph *graph);

/* This is in graph_sweep.c. It reads all of the kernel's memory once. */
int ram_graph_sweep(struct ram_graph *graph);
/* Finds or adds a group. If there is no room for it, that sets `failure`. */
uint32_t ram_graph_number_group(struct ram_graph *graph, const struct ram_group *group);

/* These are in large_blocks.c. Each takes a page that ram_page_is_deep() has picked. */

/* Tells whether a pointer may lead to a member of a struct, from which its start can be found. */
bool large_block_has_link_at(struct ram_graph *graph, const struct ram_page *page,
			     uint64_t address);
/* Tells whether somebody may have a reference to the block through this page alone. */
bool large_block_is_shared(struct ram_graph *graph, const struct ram_page *page, uint64_t pfn);

/* Tells whether a page of a block lies in a large one, and is not its first. */
static inline bool ram_page_is_deep(const struct ram_map *map, const struct ram_page *page)
{
	return page->offset && map->shapes[page->shape].pages >= MIN_LARGE_PAGES;
}

/* These are in split_blocks.c. */

/* A block's list of edges begins with this call, which keeps a place for one to the next page. */
void split_blocks_reserve_link(struct ram_graph *graph, uint64_t pfn);
/* Follows the marker's work list, and also reaches the later parts of blocks that were split. */
void split_blocks_mark(struct ram_graph *graph);

static inline bool loss_is_large(struct tally loss)
{
	return loss.objects >= MIN_LOST_OBJECTS || loss.bytes >= MIN_LOST_BYTES;
}

/* After the first pass, the edges are known, and every node but the suspects is read as a root. */
static inline bool ram_graph_judges(const struct ram_graph *graph, uint32_t node)
{
	return node != NO_NUMBER && (graph->passes == 1 || graph->nodes[node].is_suspect);
}

static inline void ram_graph_hold(struct ram_graph *graph, uint32_t node, uint16_t root)
{
	if (graph->nodes[node].root || !ram_graph_judges(graph, node))
		return;
	graph->nodes[node].root = root;
	marker_add_block(graph->marker, node);
}

/* Ends the lists of edges of the nodes before this one. */
static inline void ram_graph_list_up_to(struct ram_graph *graph, size_t node)
{
	while (graph->listed <= node)
		graph->graph.nodes[graph->listed++] = (uint32_t)graph->edge_count;
}
