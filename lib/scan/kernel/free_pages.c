/*
 * Excludes the free pages that each CPU keeps, which no flag shows. Nor does a reference count of
 * 0: the tails of a live block that is not compound have that too. So their lists are walked.
 *
 * That misses the pages that are freed during the pass, and a list that is too busy to walk. Those
 * may have been ours, with the address of every suspect. So the sweep asks again of each page.
 */
#include "kernel_search.h"
#include "util/base.h"

/* There is a list for each of three migrate types, by order up to 3, and then for huge pages. */
#define LISTS_PER_ORDER 3
#define MAX_SMALL_ORDER 3

struct page_list_walk {
	struct kernel_search *search;
	uint64_t pages; /* in each block */
};

static int exclude_block(void *context, uint64_t descriptor)
{
	const struct page_list_walk *walk = context;
	struct kernel_search *search = walk->search;
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	uint64_t size = layout->page.whole.size, pfn = (descriptor - kernel->vmemmap) / size;

	if (kernel->vmemmap + pfn * size != descriptor || pfn % walk->pages ||
	    !kcore_read(&kernel->kcore, descriptor, search->buffer, walk->pages * size))
		return -EAGAIN;
	for (size_t i = 0; i < walk->pages; i++) {
		if (layout_value(&layout->page.refcount, search->buffer + i * size))
			return -EAGAIN;
	}
	return search_exclude(search, kernel_page_address(kernel, pfn),
			      walk->pages * kernel->kcore.page_size);
}

static int exclude_pageset(struct kernel_search *search, uint64_t pageset)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct layout_member *lists = &kernel->layout->zone.lists;
	int err = 0;

	for (size_t i = 0; i < lists->count && !err; i++) {
		size_t order = i / LISTS_PER_ORDER;
		struct page_list_walk walk = {
			search,
			order > MAX_SMALL_ORDER ? kernel->kcore.page_size / sizeof(uint64_t) :
						  UINT64_C(1) << order,
		};

		err = unless_raced(
			kernel_list_visit(kernel, pageset + lists->offset + i * lists->size,
					  &kernel->layout->page.list, exclude_block, &walk));
	}
	return err;
}

static int exclude_node(struct kernel_search *search, uint64_t node)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	int err = 0;

	for (size_t i = 0; node && i < layout->zone.zones.count; i++) {
		uint64_t zone = node + layout->zone.zones.offset + i * layout->zone.zones.size;
		uint64_t pagesets = kernel_member(kernel, zone, &layout->zone.pagesets);

		if (!kernel_member(kernel, zone, &layout->zone.pages))
			continue;
		for (size_t cpu = 0; cpu < kernel->cpu_count && !err; cpu++)
			err = exclude_pageset(search, pagesets + kernel->cpus[cpu].offset);
	}
	return err;
}

int free_pages_exclude(struct kernel_search *search)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	int err = 0;

	if (!layout_has(layout, PART_FREE_PAGES))
		return 0;
	if (!layout->symbol.nodes)
		return exclude_node(search, layout->symbol.only_node);
	for (size_t i = 0; i < kernel->node_count && !err; i++)
		err = exclude_node(search, kcore_word(&kernel->kcore,
						      layout->symbol.nodes + i * sizeof(uint64_t)));
	return err;
}

/* The descriptor of a live tail may have a stale link, but nothing leads back and it stays so. */
static bool is_listed(struct kernel_memory *kernel, uint64_t page, const void *descriptor)
{
	const struct layout_member *list = &kernel->layout->page.list;
	uint64_t link = kernel_descriptor(kernel, page) + list->offset;
	uint64_t next = layout_value(list, descriptor), back;

	if (next == link || !kcore_read(&kernel->kcore, next + sizeof(next), &back, sizeof(back)))
		return false;
	return back == link || kcore_word(&kernel->kcore, link) != next;
}

void free_pages_drop(struct kernel_memory *kernel, struct page_window *window,
		     const unsigned char *descriptors)
{
	const struct kernel_layout *layout = kernel->layout;
	uint64_t block_end = 0; /* how far the last free block can reach, by its alignment */

	for (size_t i = 0; layout_has(layout, PART_FREE_PAGES) && i < window->count; i++) {
		const unsigned char *descriptor = descriptors + i * layout->page.whole.size;
		uint64_t page = window->start + i * kernel->kcore.page_size;
		uint64_t pfn = kernel_pfn(kernel, page);

		if (window->uses[i] != PAGE_KERNEL ||
		    layout_value(&layout->page.refcount, descriptor)) {
			block_end = 0;
			continue;
		}
		if (pfn >= block_end && is_listed(kernel, page, descriptor))
			block_end = pfn + (pfn & -pfn);
		if (pfn < block_end)
			window->uses[i] = PAGE_FREE;
	}
}
