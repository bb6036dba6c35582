// SPDX-License-Identifier: GPL-2.0
/*
 * alloc_pages_exact() and its like leave single pages, of which only the first is pointed to. So
 * the address of a single page holds those after it, as far as a block with its alignment could
 * reach. That reach also hides the lost pages that happen to lie in it.
 *
 * A page that looks newly allocated, and that something refers to, is most likely no part of the
 * block before it. But a part can look like that too. So a block is ended there only if enough
 * pages are lost beyond every reach, which means that a wrong guess never fails a gate by itself.
 */
#include "ram_graph.h"
#include "util/base.h"

#define PAGES_TO_LOOK_AT 8
/* If so many blocks are seen to be held by a struct page alone, there may be more that hide it. */
#define MANY_UNADDRESSED 16

enum split_step {
	HOLD_LIKELY_PARTS,
	COUNT_BEYOND_REACH,
	HOLD_POSSIBLE_PARTS,
};

struct split_walk {
	struct ram_graph *graph;
	enum split_step step;
	/* The first step counts the blocks that are held with no pointer to their address. */
	size_t unaddressed;
	/* The blocks that have begun may reach up to the first page, and likely do to the second.
	 */
	uint64_t possible_end, likely_end;
	/* One of their pages was never allocated on its own. */
	bool is_surely_split;
	struct tally beyond_reach;
};

static bool has_link(const struct ram_map *map, uint64_t pfn)
{
	return ram_page_is_single(map, ram_map_page(map, pfn)) &&
	       ram_page_may_continue(map, ram_map_page(map, pfn + 1));
}

void split_blocks_reserve_link(struct ram_graph *graph, uint64_t pfn)
{
	if (graph->passes > 1 || !has_link(graph->map, pfn))
		return;
	if (graph->edge_count < graph->edge_capacity)
		graph->graph.edges[graph->edge_count++] = ram_map_page(graph->map, pfn)->number;
	else
		graph->failure = -E2BIG;
}

/* A page with another holder needs no link. One that is no node of this batch is a root. */
static void link_to_previous(struct ram_graph *graph, uint64_t pfn)
{
	uint32_t previous = ram_map_page(graph->map, pfn - 1)->number;
	uint32_t node = ram_map_page(graph->map, pfn)->number;

	if (node == NO_NUMBER || marker_has_reached(graph->marker, node))
		return;
	if (previous == NO_NUMBER || !graph->nodes[previous].sighted) {
		ram_graph_hold(graph, node, ROOT_FAMILY + FAMILY_OF_PAGES);
		return;
	}
	graph->graph.edges[graph->graph.nodes[previous]] = node;
	if (marker_has_reached(graph->marker, previous))
		marker_add_block(graph->marker, node);
}

/* A block from split_page() may be held by its first struct page alone, as most single pages are.
 */
static bool is_followed_by_part(const struct ram_map *map, uint64_t pfn)
{
	uint64_t end = MIN(ram_split_block_end(pfn), pfn + PAGES_TO_LOOK_AT);

	while (++pfn < end) {
		const struct ram_page *page = ram_map_page(map, pfn);

		if (!ram_page_may_continue(map, page) || page->is_referred_to)
			return false;
		if (!page->looks_new)
			return true;
	}
	return false;
}

static void begin_block(struct split_walk *walk, uint64_t pfn)
{
	uint64_t end = ram_split_block_end(pfn);

	if (pfn >= walk->likely_end)
		walk->is_surely_split = false;
	walk->possible_end = MAX(walk->possible_end, end);
	walk->likely_end = MAX(walk->likely_end, end);
}

static void visit_single_page(struct split_walk *walk, const struct ram_page *page, uint64_t pfn)
{
	struct ram_graph *graph = walk->graph;

	if (!ram_page_may_continue(graph->map, page))
		walk->possible_end = walk->likely_end = 0;
	if (pfn < walk->likely_end) {
		walk->is_surely_split |= !page->looks_new;
		if (page->is_referred_to && !walk->is_surely_split)
			walk->likely_end = 0;
	}
	if (walk->step != COUNT_BEYOND_REACH) {
		if (pfn < (walk->step == HOLD_LIKELY_PARTS ? walk->likely_end : walk->possible_end))
			link_to_previous(graph, pfn);
	} else if (pfn >= walk->possible_end && page->number != NO_NUMBER &&
		   !marker_has_reached(graph->marker, page->number)) {
		tally_add(&walk->beyond_reach, (struct tally){ RAM_PAGE_SIZE, 1 });
	}
	if (page->is_addressed) {
		begin_block(walk, pfn);
	} else if (page->is_referred_to && is_followed_by_part(graph->map, pfn)) {
		walk->unaddressed += walk->step == HOLD_LIKELY_PARTS;
		begin_block(walk, pfn);
	} else if (page->is_referred_to && walk->unaddressed >= MANY_UNADDRESSED) {
		walk->possible_end = MAX(walk->possible_end, ram_split_block_end(pfn));
	}
}

static void walk_pages(struct split_walk *walk, enum split_step step)
{
	const struct ram_map *map = walk->graph->map;

	walk->step = step;
	walk->possible_end = walk->likely_end = 0;
	for (uint64_t pfn = 0; pfn < map->page_count; pfn++) {
		const struct ram_page *page = ram_map_page(map, pfn);

		if (ram_page_is_single(map, page)) {
			visit_single_page(walk, page, pfn);
			continue;
		}
		walk->possible_end = walk->likely_end = 0;
		if (!page)
			pfn += MAX_WINDOW_PAGES - 1;
	}
	marker_propagate(walk->graph->marker);
}

void split_blocks_mark(struct ram_graph *graph)
{
	struct split_walk walk = { graph };

	walk_pages(&walk, HOLD_LIKELY_PARTS);
	walk_pages(&walk, COUNT_BEYOND_REACH);
	if (!loss_is_large(walk.beyond_reach))
		walk_pages(&walk, HOLD_POSSIBLE_PARTS);
}
