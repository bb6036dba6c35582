// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel has thousands of pointers to memory that it has freed. A block of megabytes covers so
 * many old objects and pages that one of those pointers is likely to lead into it. So a reference
 * past the first page of a large block holds it only if a holder could have nothing better.
 */
#include "ram_graph.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)
/* An embedded list_head, tree node, timer or work item has an address among so many words. */
#define LINK_WORDS 8

/* Each check is a read. A block with more references than we check in a pass is held. */
static bool needs_check(struct ram_graph *graph, const struct ram_page *page)
{
	if (!ram_graph_judges(graph, page->number) ||
	    graph->nodes[page->number].checks == MAX_CHECKS)
		return false;
	graph->nodes[page->number].checks++;
	return true;
}

bool large_block_has_link_at(struct ram_graph *graph, const struct ram_page *page, uint64_t address)
{
	uint64_t words[LINK_WORDS];

	if (!needs_check(graph, page) ||
	    !kcore_read(&graph->map->search->kernel.kcore, address & -WORD, words, sizeof(words)))
		return true;
	for (size_t i = 0; i < LINK_WORDS; i++) {
		if (words[i] >= graph->map->base && words[i] < -RAM_PAGE_SIZE)
			return true;
	}
	return false;
}

bool large_block_is_shared(struct ram_graph *graph, const struct ram_page *page, uint64_t pfn)
{
	struct kernel_memory *kernel = &graph->map->search->kernel;
	uint64_t first = graph->map->base + (pfn - page->offset) * RAM_PAGE_SIZE;

	if (page->kind == KIND_OWNERLESS || !needs_check(graph, page))
		return true;
	return KERNEL_MEMBER(kernel, kernel_descriptor(kernel, first), page.refcount) > 1;
}
