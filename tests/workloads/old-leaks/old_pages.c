// SPDX-License-Identifier: GPL-2.0
/*
 * Loses 5,000 blocks of pages as it loads, and holds others in each way that drivers do. It cannot
 * be removed, so it is for a throwaway guest only.
 */
#include <linux/dma-mapping.h>
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/platform_device.h>
#include <linux/scatterlist.h>
#include <linux/shmem_fs.h>
#include <linux/skbuff.h>
#include <linux/xarray.h>
#if __has_include(<net/page_pool/helpers.h>)
#include <net/page_pool/helpers.h>
#else
#include <net/page_pool.h>
#endif

#include "scenario.h"

#define FEW 200
#define GFP (GFP_KERNEL | __GFP_ZERO)
#define FRAGMENTS_IN_BLOCK 16
#define ENTRY_FLAGS 0x8000000000000063UL

static struct page *volatile by_page[FEW], *volatile by_tail[FEW], *volatile by_pool[FEW];
static struct page *volatile by_pin[FEW], *volatile by_split[FEW];
static LIST_HEAD(by_link);
static void *volatile by_address[FEW], *volatile by_interior[FEW], *volatile by_exact[FEW];
static void *volatile by_vmap[FEW], *volatile by_coherent[FEW], *volatile by_neighbour[FEW];
static volatile u64 by_dma[FEW], by_entry[FEW];
static struct scatterlist by_sg[FEW];
static DEFINE_XARRAY(by_xarray);
static LIST_HEAD(by_lru);
static LIST_HEAD(doomed);
static struct page_pool *pool;
static struct page_frag_cache fragments;
static struct device *device;

static struct page *new_block(gfp_t flags, unsigned int order)
{
	return planted(alloc_pages(GFP | flags, order));
}

static struct page *pool_page(void)
{
	return planted(page_pool_alloc_pages(pool, GFP_KERNEL));
}

/* This page and the next stay on an LRU list when their owners have gone. */
static struct page *process_page(void)
{
	unsigned long address =
		vm_mmap(NULL, 0, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	struct page *page = NULL;

	get_user_pages_fast(address, 1, FOLL_WRITE, &page);
	vm_munmap(address, PAGE_SIZE);
	return planted(page);
}

static struct page *file_page(void)
{
	struct file *file = planted(shmem_file_setup("old_pages", PAGE_SIZE, NO_FLAGS));
	struct page *page = shmem_read_mapping_page(file->f_mapping, 0);

	fput(file);
	return planted(page);
}

static void *mapped_page(void)
{
	struct page *page = new_block(0, 0);

	return planted(vmap(&page, 1, VM_MAP, PAGE_KERNEL));
}

static void *coherent_block(void)
{
	dma_addr_t handle;

	return planted(dma_alloc_coherent(device, 4 * PAGE_SIZE, &handle, GFP_KERNEL));
}

static void last_page_kept(void)
{
	pr_info("the last page of a split block is kept\n");
}

/* The last page alone points to an object, which shows by its name if that page is accused. */
static void *split_block(void)
{
	char *block = planted(alloc_pages_exact(4 * PAGE_SIZE, GFP));
	void (**witness)(void) = planted(kzalloc(16, GFP_KERNEL));

	*witness = last_page_kept;
	*(void **)(block + 3 * PAGE_SIZE) = witness;
	return block;
}

static struct page *split_pages(void)
{
	struct page *first = new_block(0, 3);

	split_page(first, 3);
	return first;
}

SCENARIO(lost_page, LOST(2500), new_block(0, 0))
SCENARIO(lost_order2, LOST(500), new_block(0, 2))
SCENARIO(lost_compound, LOST(500), new_block(__GFP_COMP, 2))
SCENARIO(lost_fragment, LOST(FRAGMENTS_IN_BLOCK *FEW),
	 planted(page_frag_alloc(&fragments, 2048, GFP_KERNEL)))
SCENARIO(lost_pool, LOST(500), pool_page())
SCENARIO(lost_ring, LOST(FEW), list_add(&new_block(0, 0)->lru, &doomed))
/* Each of these could be the second page of a split block. */
SCENARIO(lost_neighbour, LOST(FEW), by_neighbour[n] = page_address(new_block(0, 0));
	 new_block(0, 0))
SCENARIO(lost_process_page, LOST(FEW), process_page())
SCENARIO(lost_file_page, LOST(FEW), file_page())

SCENARIO(held_page, FEW, by_page[n] = new_block(0, n % 3))
SCENARIO(held_tail, FEW, by_tail[n] = new_block(__GFP_COMP, 2) + 3)
SCENARIO(held_address, FEW, by_address[n] = page_address(new_block(0, n % 3)))
SCENARIO(held_interior, FEW, by_interior[n] = page_address(new_block(0, 2)) + 3 * PAGE_SIZE + 64)
SCENARIO(held_lru, FEW, list_add(&new_block(0, 0)->lru, &by_lru))
SCENARIO(held_sg, FEW, sg_set_page(&by_sg[n], new_block(0, 0), PAGE_SIZE, 0);
	 sg_mark_end(&by_sg[n]))
SCENARIO(held_xarray, FEW, xa_store(&by_xarray, n, new_block(0, 0), GFP_KERNEL))
SCENARIO(held_pool, FEW, by_pool[n] = pool_page())
SCENARIO(held_pin, FEW, by_pin[n] = process_page())
SCENARIO(held_vmap, FEW, by_vmap[n] = mapped_page())
SCENARIO(held_exact, FEW, by_exact[n] = split_block())
SCENARIO(held_split, FEW, by_split[n] = split_pages())
SCENARIO(held_link, TURNS, list_add(page_address(new_block(0, 6)) + 40 * PAGE_SIZE, &by_link))
SCENARIO(held_coherent, FEW, by_coherent[n] = coherent_block())
SCENARIO(held_dma, FEW,
	 by_dma[n] = dma_map_page(device, new_block(0, 0), 0, PAGE_SIZE, DMA_FROM_DEVICE))
SCENARIO(held_entry, FEW, by_entry[n] = page_to_phys(new_block(0, 0)) | ENTRY_FLAGS)

static int old_pages_init(void)
{
	static scenario_fn *const scenarios[] = {
		lost_page,	held_page,     lost_order2,   held_tail,	 lost_compound,
		held_address,	held_interior, lost_fragment, held_lru,		 lost_pool,
		held_pool,	lost_ring,     held_sg,	      lost_process_page, held_pin,
		lost_file_page, held_xarray,   held_vmap,     held_exact,	 held_coherent,
		lost_neighbour, held_dma,      held_entry,    held_split,	 held_link,
	};
	struct page_pool_params parameters = { .pool_size = 256, .nid = NUMA_NO_NODE };
	struct platform_device *platform =
		planted(platform_device_register_simple(KBUILD_MODNAME, -1, NULL, 0));

	pool = planted(page_pool_create(&parameters));
	device = &platform->dev;
	if (dma_coerce_mask_and_coherent(device, DMA_BIT_MASK(64)))
		return -EIO;
	take_turns(scenarios, ARRAY_SIZE(scenarios));
	list_del_init(&doomed);
	memzero_explicit(&fragments, sizeof(fragments));
	return 0;
}

module_init(old_pages_init);
MODULE_DESCRIPTION("Pages that are lost before anything traces them");
MODULE_LICENSE("GPL");
