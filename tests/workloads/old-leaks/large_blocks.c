// SPDX-License-Identifier: GPL-2.0
/*
 * Loses large blocks, each with stale references into its middle: 128 of the page allocator, and 32
 * huge pages of a process. It also loses 20 mappings of 64 pages. It is for a throwaway guest only.
 */
#include <linux/io.h>
#include <linux/mman.h>

#include "scenario.h"

#define BLOCKS 128
#define HUGE_PAGES 32
#define MAPPED_PAGES 64

static struct {
	void *address;
	struct page *page;
	phys_addr_t physical;
} volatile stale[BLOCKS];

static void lose_block(unsigned int n)
{
	struct page *middle = planted(alloc_pages(GFP_KERNEL | __GFP_ZERO | __GFP_COMP, 8));

	middle += 100;
	stale[n].address = page_address(middle) + 192;
	stale[n].page = middle;
	stale[n].physical = page_to_phys(middle);
}

static void lose_huge_pages(void)
{
	unsigned long size = (HUGE_PAGES + 1) * PMD_SIZE;
	unsigned long start =
		vm_mmap(NULL, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	struct page *volatile page;

	for (unsigned int n = 0; n < HUGE_PAGES; n++)
		get_user_pages_fast(ALIGN(start, PMD_SIZE) + n * PMD_SIZE, 1, FOLL_WRITE,
				    (struct page **)&page);
	page = NULL;
	vm_munmap(start, size);
}

static noinline void lose_mapping(void)
{
	struct page *pages[MAPPED_PAGES];

	for (unsigned int i = 0; i < MAPPED_PAGES; i++)
		pages[i] = planted(alloc_page(GFP_KERNEL | __GFP_ZERO));
	planted(vmap(pages, MAPPED_PAGES, VM_MAP, PAGE_KERNEL));
	memzero_explicit(pages, sizeof(pages));
}

static int large_blocks_init(void)
{
	for (unsigned int n = 0; n < BLOCKS; n++)
		lose_block(n);
	lose_huge_pages();
	for (unsigned int n = 0; n < 20; n++)
		lose_mapping();
	return 0;
}

module_init(large_blocks_init);
MODULE_DESCRIPTION("Large blocks that are lost before anything traces them");
MODULE_LICENSE("GPL");
