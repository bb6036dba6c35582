/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A map of RAM: what each page was used for when we surveyed it, and how it divides into objects.
 * It turns a pointer into an object's number with no search. The kernel runs on, so whoever reads a
 * page later must check that it is still what the map says.
 */
#pragma once

#include "ram_census.h"
#include "ram_percpu.h"
#include "scan/kernel/kernel_globals.h"
#include "scan/kernel/kernel_search.h"

/* The page tables of x86-64 are the only ones that we know. */
#define RAM_PAGE_SHIFT 12
#define RAM_PAGE_SIZE (UINT64_C(1) << RAM_PAGE_SHIFT)
#define RECIPROCAL_SHIFT 44
#define MAX_FAMILY_NAME 63
#define NO_NUMBER UINT32_MAX
/*
 * The contiguous allocator aligns no block to more than 1 MB, however large it is. So a page with
 * that alignment holds up to 32 MB. With no limit, one stale word could hide gigabytes.
 */
#define MAX_ALIGNED_PAGES 256
#define MAX_SPLIT_PAGES 8192
#define SHAPE_BITS 14

/* Sorts structs that have a `start` and an `end`, and drops each that overlaps an earlier one. */
#define RANGES_DROP_OVERLAPS(items, count)                                          \
	do {                                                                        \
		size_t kept_ = 0;                                                   \
                                                                                    \
		ARRAY_SORT(items, count, compare_addresses);                        \
		for (size_t at_ = 0; at_ < (count); at_++) {                        \
			if (!kept_ || (items)[at_].start >= (items)[kept_ - 1].end) \
				(items)[kept_++] = (items)[at_];                    \
		}                                                                   \
		(count) = kept_;                                                    \
	} while (0)

enum ram_page_kind {
	KIND_OTHER,
	KIND_TABLE, /* This is one of the kernel's own page tables. */
	KIND_PERCPU,
	KIND_VMALLOC,
	/* The pages from here on have a shape. */
	KIND_SLAB,
	KIND_LOOSE,
	KIND_OWNERLESS,
};

struct ram_page {
	/*
	 * For a page with a shape, this is the node of the first object in its slab or block. For
	 * vmalloc's and percpu's, it is the index of its area or chunk. It is NO_NUMBER if those
	 * are not being judged.
	 */
	uint32_t number;
	uint32_t shape : SHAPE_BITS;
	/* So many pages of the same slab or block come before this one. */
	uint32_t offset : 10;
	uint32_t kind : 3;
	/* Its block is on a list, between other pages. */
	uint32_t is_listed : 1;
	/* Its links are as the page allocator leaves those of a page that it hands out. */
	uint32_t looks_new : 1;
	/* The kernel's page tables map it outside the direct map, as they do for vmap(). */
	uint32_t is_mapped : 1;
	/* Some pass has seen a pointer to its first word. */
	uint32_t is_addressed : 1;
	/* Some pass has seen that, or a pointer to its struct page, or its physical address. */
	uint32_t is_referred_to : 1;
};

/* Each slab cache is a family, and so are these three. A family is judged at one time if it fits.
 */
enum {
	FAMILY_OF_PAGES,
	FAMILY_OF_AREAS,
	FAMILY_OF_PERCPU,
	FIRST_CACHE_FAMILY
};

struct ram_family {
	char name[MAX_FAMILY_NAME + 1];
	/* This is the address of its kmem_cache, or 0. */
	uint64_t cache;
	/* The objects of all families are laid out in one row, with the smallest family first. */
	uint64_t position, objects;
};

/*
 * Slabs of one cache and one size have the same shape. So have blocks of one order and sort, and
 * percpu areas of one size.
 */
struct ram_shape {
	/* To multiply by this is to divide by the stride. */
	uint64_t reciprocal;
	uint32_t objects, stride, pages, family;
	enum ram_page_kind kind;
	bool is_of_page_pool;
};

/* This is an area of vmalloc() that is not for code, or one of vmap(). */
struct ram_area {
	/* The range includes the guard page. */
	uint64_t start, end;
	/* These are the bytes of its own pages, and of those that vmap() was given. */
	uint64_t size, borrowed_size;
	uint64_t vm, caller;
	uint32_t node;
	/* The latest walk of vmalloc's lists has found it. */
	bool is_present;
};

struct ram_map {
	/* The caller gives this. It has the budget, and the dead ranges. */
	struct kernel_search *search;

	/* These are the linear address of physical address 0, and the number of pages above it. */
	uint64_t base, page_count;
	/* A window has no entries if all of its pages are KIND_OTHER. */
	struct ram_page **windows;
	struct ram_family *families;
	size_t family_count, family_capacity;
	struct ram_shape *shapes;
	size_t shape_count, shape_capacity;
	struct hashmap family_numbers, shape_numbers;
	/* The areas are in order of address. */
	struct ram_area *areas;
	size_t area_count, area_capacity;
	struct ram_percpu percpu;
	/* This has the numbers of the pages that the latest walk found to be page tables. */
	struct hashmap tables;

	uint64_t object_count;
	int64_t bytes[RAM_CLASSES];
	/* vmalloc's lists kept changing during some walk. */
	bool has_missed_areas;
};

/* This is a window as it is now. Its descriptors are in the search's buffer for them. */
struct ram_window {
	struct page_window pages;
	uint64_t flags[MAX_WINDOW_PAGES];
	uint64_t first_pfn;
	unsigned char *descriptors;
	size_t descriptor_size;
};

typedef int ram_window_visitor(void *context, struct ram_window *window);

/* These are in ram_map.c. A function that allocates fails with -ENOSPC when the budget is spent. */

/* Sorts every page of RAM. Release the map even on failure. */
int ram_map_survey(struct ram_map *map);
void ram_map_release(struct ram_map *map);
/* Reads each window in order of address. The free pages that the CPUs keep are PAGE_FREE in it. */
int ram_map_visit(struct ram_map *map, ram_window_visitor *visit, void *context);
/* Works as ram_map_page() does, but makes the entry if there is none. `pfn` must be of RAM. */
int ram_map_obtain(struct ram_map *map, uint64_t pfn, struct ram_page **page);
/* Works as ram_map_page() does, for the page behind any kernel address. */
struct ram_page *ram_map_page_behind(struct ram_map *map, uint64_t address);
/* Gives the pages behind a range of any kernel addresses a kind, and a number. */
int ram_map_mark_pages(struct ram_map *map, uint64_t address, uint64_t size,
		       enum ram_page_kind kind, uint32_t number);
/* Finds or adds a shape. */
int ram_map_number_shape(struct ram_map *map, struct ram_shape shape, uint16_t *number);
/* Returns the number of pages in the compound page or the loose block that starts at an index. */
size_t ram_window_block(const struct ram_map *map, const struct ram_window *window, size_t index);
bool ram_window_is_ownerless(const struct ram_map *map, const struct ram_window *window,
			     size_t index);

/* These are in ram_mappings.c. */

/* Notes the pages of vmalloc and of the kernel's page tables. */
int ram_mappings_survey(struct ram_map *map);
/* Walks the page tables and the areas again, and makes vmalloc's own records of those dead. */
int ram_mappings_refresh(struct ram_map *map);

/* Returns NULL for some of the pages that are KIND_OTHER, and beyond the end of RAM. */
static inline struct ram_page *ram_map_page(const struct ram_map *map, uint64_t pfn)
{
	struct ram_page *window =
		pfn < map->page_count ? map->windows[pfn / MAX_WINDOW_PAGES] : NULL;

	return window ? &window[pfn % MAX_WINDOW_PAGES] : NULL;
}

/* In these two, the page may be NULL. */
static inline bool ram_page_is_single(const struct ram_map *map, const struct ram_page *page)
{
	return page && page->kind == KIND_LOOSE && map->shapes[page->shape].pages == 1;
}

/* Tells whether the page may be a later part of a block that was split. */
static inline bool ram_page_may_continue(const struct ram_map *map, const struct ram_page *page)
{
	return ram_page_is_single(map, page) && !page->is_listed &&
	       !map->shapes[page->shape].is_of_page_pool;
}

/* Returns how far a split block that starts at this page could reach, by its alignment. */
static inline uint64_t ram_split_block_end(uint64_t pfn)
{
	uint64_t alignment = pfn & -pfn;

	return pfn + (alignment < MAX_ALIGNED_PAGES ? alignment : MAX_SPLIT_PAGES);
}

static inline uint64_t ram_map_pfn(const struct ram_map *map, uint64_t linear)
{
	return (linear - map->base) >> RAM_PAGE_SHIFT;
}

static inline unsigned char *ram_window_descriptor(const struct ram_window *window, size_t index)
{
	return window->descriptors + index * window->descriptor_size;
}
