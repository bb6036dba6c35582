// SPDX-License-Identifier: GPL-2.0
/*
 * In mimalloc 3.0 and 3.1, the header of a page points to its first block, and it stays when the
 * page is emptied. A header is believed only if its totals agree with the blocks that we know
 * there.
 */
#include "mimalloc_pages.h"

#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define SLICE_SIZE (64 * KIB)

/* It starts a slice, and its blocks of one size follow. */
struct mimalloc_page {
	uint64_t thread, free_list;
	uint16_t used, capacity, reserved;
	uint64_t other_free_lists[2];
	uint64_t block_size, first_block;
};

static bool is_consistent(const struct mimalloc_page *page, uint64_t start)
{
	uint64_t free_offset = page->free_list ? page->free_list - page->first_block : 0;

	return page->first_block - start - sizeof(*page) < SLICE_SIZE && page->block_size &&
	       page->block_size < UINT64_MAX >> 17 && page->block_size % WORD == 0 &&
	       page->used <= page->capacity && page->capacity <= page->reserved &&
	       free_offset % page->block_size == 0 &&
	       free_offset / page->block_size < page->capacity;
}

/* No block may overlap the header, and each must fit in one slot. */
static bool agrees_with_blocks(const struct process_heap *heap, const struct marker *marker,
			       const struct mimalloc_page *page, uint64_t start)
{
	const struct block *block = marker_block_before(marker, page->first_block);
	uint64_t end = page->first_block + page->capacity * page->block_size;
	size_t count = 0;

	if (!block || block->address != page->first_block ||
	    marker_has_block_in(marker, start, page->first_block))
		return false;
	for (; block < heap->map.blocks + heap->map.block_count && block->address < end; block++) {
		if (block->reachability == REACHABLE)
			continue;
		if ((block->address - page->first_block) % page->block_size + block->size >
		    page->block_size)
			return false;
		count++;
	}
	return count <= page->used;
}

/* An emptied page may lie far from any live block, where other freed memory is not trusted. */
static void blank_emptied_page(struct process_heap *heap, const struct marker *marker,
			       const struct mimalloc_page *page, uint64_t start)
{
	uint64_t end = page->first_block + page->capacity * page->block_size, until;

	if (end > memory_image_region(&heap->image, start)->end ||
	    marker_has_block_in(marker, start, end))
		return;
	for (uint64_t at = page->first_block; at < end; at = until) {
		if (freed_map_covers(&heap->freed_map, at, end, &until))
			memory_image_blank(&heap->image, at, until);
	}
}

void mimalloc_pages_blank(struct process_heap *heap, const struct marker *marker)
{
	struct memory_image *image = &heap->image;

	for (const struct page_run *run = image->runs; run < image->runs + image->run_count;
	     run++) {
		for (uint64_t at = roundup(run->start, SLICE_SIZE); at < run->end;
		     at += SLICE_SIZE) {
			struct mimalloc_page page;
			uint64_t pointer = at + offsetof(struct mimalloc_page, first_block);

			if (!memory_image_read(image, at, &page, sizeof(page)) ||
			    !is_consistent(&page, at) ||
			    memory_image_region(image, at)->traits & REGION_BREAK)
				continue;
			if (!page.used)
				blank_emptied_page(heap, marker, &page, at);
			else if (agrees_with_blocks(heap, marker, &page, at))
				memory_image_blank(image, pointer, pointer + WORD);
		}
	}
}
