// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the free pages that each CPU keeps, which no flag shows. Nor does a reference count of 0:
 * the tails of a live block that is not compound have that too. But a free block is on a list.
 *
 * We ask just before we read a page. A free page may have been ours a moment ago, and hold the
 * address of every suspect.
 */
#include "kernel_search.h"

/*
 * A live tail's descriptor may have a stale link. But that link never changes, and nothing links
 * back to it.
 */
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
