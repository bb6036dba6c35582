// SPDX-License-Identifier: GPL-2.0
/* Reads every slab and the descriptor of every page: once to list them, and later to compare. */
#include "ram_inventory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scan/kernel/census/ram_map.h"
#include "util/base.h"
#include "util/units.h"

/* The search sizes its caches by its first budget, and we have no use for them. */
#define OPENING_BUDGET (6 * MIB)

struct listed_slab {
	uint64_t address;
	uint64_t first_slot : 48;
	/* This is 0 if the slab kept changing. All that is in it then counts as old. */
      uint64_t slots : 16;
};

enum page_kind {
	PLAIN_PAGES,
	POOL_PAGES,
	OWNERLESS_PAGES,
	PAGE_KINDS
};

struct inventory_walk {
	struct kernel_search search;
	struct ram_map map;
	struct slub_slab slab;
	/* The first walk fills this in. */
	struct ram_inventory *taken;
	/* A later walk has these. */
	const struct ram_inventory *old;
	struct newcomer_list *newcomers;
	struct hashmap kind_numbers;
	struct split_block split;
};

static int open_walk(struct inventory_walk *walk, const struct kernel_layout *layout,
		     uint64_t budget)
{
	struct error error = { 0 };
	int err;

	walk->map.search = &walk->search;
	if (budget < OPENING_BUDGET)
		return -ENOSPC;
	walk->search.budget = OPENING_BUDGET;
	err = kernel_search_open(&walk->search, layout, &error);
	walk->search.budget += budget - OPENING_BUDGET;
	return err ? err : slab_queues_read(&walk->search);
}

static void close_walk(struct inventory_walk *walk)
{
	hashmap_clear(&walk->kind_numbers, NULL);
	ram_map_release(&walk->map);
	kernel_search_close(&walk->search);
}

/* Returns false if the slab's objects cannot be told. KFENCE's one object may lie anywhere. */
static bool read_slab(struct inventory_walk *walk, const struct ram_window *window, size_t index)
{
	struct kernel_search *search = &walk->search;
	struct slub_slab *slab = &walk->slab;

	slab->address = window->pages.start + index * RAM_PAGE_SIZE;
	slab->size = page_window_compound(&window->pages, &index) * RAM_PAGE_SIZE;
	slab->bytes = search->buffer;
	if (!kcore_read(&search->kernel.kcore, slab->address, slab->bytes, slab->size) ||
	    !slub_slab_decode(slab, &search->caches, ram_window_descriptor(window, index)) ||
	    slab->count != slab->size / slab->cache->size)
		return false;
	search_free_queued(search, slab);
	return true;
}

static uint16_t checksum_slot(const struct slub_slab *slab, size_t index)
{
	const struct slub_cache *cache = slab->cache;
	uint16_t checksum;

	if (slub_is_free(slab, index))
		return 0;
	checksum = (uint16_t)hash_bytes(slab->bytes + cache->left_pad + index * cache->size,
					cache->object_size, cache->address);
	return checksum ? checksum : 1;
}

static int list_slab(struct inventory_walk *walk, const struct ram_window *window, size_t index)
{
	struct ram_inventory *taken = walk->taken;
	size_t count = read_slab(walk, window, index) ? walk->slab.count : 0;
	int err = SEARCH_RESERVE(&walk->search, taken->slabs, taken->slab_capacity,
				 taken->slab_count + 1);

	if (!err)
		err = SEARCH_RESERVE(&walk->search, taken->slots, taken->slot_capacity,
				     taken->slot_count + count);
	if (err)
		return err;
	taken->slabs[taken->slab_count++] =
		(struct listed_slab){ walk->slab.address, taken->slot_count, count };
	for (size_t i = 0; i < count; i++)
		taken->slots[taken->slot_count++] = checksum_slot(&walk->slab, i);
	return 0;
}

/* A user's page that is lost may be off its LRU list for a while. */
static bool may_be_lost(const struct ram_map *map, const struct ram_window *window, size_t index)
{
	enum page_use use = window->pages.uses[index];
	uint64_t in_use = PAGE_FLAG(LRU) | PAGE_FLAG(MMAP) | PAGE_FLAG(PGTABLE);

	if (use != PAGE_USER)
		return use == PAGE_KERNEL || use == PAGE_KERNEL_HEAD;
	return !(window->flags[index] & in_use) || ram_window_is_ownerless(map, window, index);
}

static int list_window(void *context, struct ram_window *window)
{
	struct inventory_walk *walk = context;
	uint64_t pfn = kernel_pfn(&walk->search.kernel, window->pages.start);
	int err = 0;

	for (size_t i = 0; i < window->pages.count && !err; i++, pfn++) {
		if (window->pages.uses[i] == PAGE_SLAB)
			err = list_slab(walk, window, i);
		else if (may_be_lost(&walk->map, window, i))
			walk->taken->pages[pfn / 64] |= UINT64_C(1) << pfn % 64;
	}
	return err;
}

static int make_page_bits(struct inventory_walk *walk)
{
	const struct kcore *kcore = &walk->search.kernel.kcore;
	struct ram_inventory *taken = walk->taken;
	size_t words = howmany(kcore_ram_end(kcore), 64 * RAM_PAGE_SIZE);

	if (search_spend(&walk->search, words * sizeof(*taken->pages)))
		return -ENOSPC;
	taken->pages = calloc(words, sizeof(*taken->pages));
	taken->page_words = words;
	return taken->pages ? 0 : -ENOMEM;
}

int ram_inventory_take(struct ram_inventory *inventory, const struct kernel_layout *layout,
		       uint64_t budget)
{
	struct inventory_walk walk = { .taken = inventory };
	int err = open_walk(&walk, layout, budget);

	if (!err)
		err = make_page_bits(&walk);
	if (!err)
		err = ram_map_visit(&walk.map, list_window, &walk);
	close_walk(&walk);
	return err;
}

uint64_t ram_inventory_memory(const struct ram_inventory *inventory)
{
	return inventory->slab_count * sizeof(*inventory->slabs) +
	       inventory->slot_count * sizeof(*inventory->slots) +
	       inventory->page_words * sizeof(*inventory->pages);
}

void ram_inventory_release(struct ram_inventory *inventory)
{
	free(inventory->slabs);
	free(inventory->slots);
	free(inventory->pages);
	*inventory = (struct ram_inventory){ 0 };
}

static int add_kind(struct inventory_walk *walk, struct newcomer_kind kind)
{
	struct newcomer_list *list = walk->newcomers;
	int err = SEARCH_RESERVE(&walk->search, list->kinds, list->kind_capacity,
				 list->kind_count + 1);

	if (err || list->kind_count > UINT16_MAX)
		return err ? err : -ENOSPC;
	list->kinds[list->kind_count++] = kind;
	return 0;
}

/* The kinds of pages come first, so that of a cache is never 0. */
static int find_kind_of_cache(struct inventory_walk *walk, uint64_t cache, uint16_t *number)
{
	struct kernel_memory *kernel = &walk->search.kernel;
	struct newcomer_kind kind = { 0 };
	int err;

	*number = (uint16_t)(uintptr_t)hashmap_get(&walk->kind_numbers, cache);
	if (*number)
		return 0;
	kcore_read(&kernel->kcore, KERNEL_MEMBER(kernel, cache, cache.name), kind.name,
		   MAX_KIND_NAME);
	*number = (uint16_t)walk->newcomers->kind_count;
	err = add_kind(walk, kind);
	return err ? err : hashmap_put(&walk->kind_numbers, cache, (void *)(uintptr_t)*number);
}

static int add_newcomer(struct inventory_walk *walk, struct newcomer newcomer)
{
	struct newcomer_list *list = walk->newcomers;
	int err = SEARCH_RESERVE(&walk->search, list->items, list->capacity, list->count + 1);

	if (!err)
		list->items[list->count++] = newcomer;
	return err;
}

static const struct listed_slab *find_slab(const struct ram_inventory *old, uint64_t address)
{
	size_t index = SEARCH_FIRST(i, old->slab_count, old->slabs[i].address >= address);

	return index < old->slab_count && old->slabs[index].address == address ?
		       &old->slabs[index] :
		       NULL;
}

static int compare_slab(struct inventory_walk *walk, const struct ram_window *window, size_t index)
{
	const struct slub_slab *slab = &walk->slab;
	const struct listed_slab *old;
	int err = 0;

	if (!read_slab(walk, window, index))
		return 0;
	old = find_slab(walk->old, slab->address);
	if (old && !old->slots)
		return 0;
	for (size_t i = 0; i < slab->count && !err; i++) {
		struct newcomer object = { slab->first + i * slab->cache->size,
					   (uint32_t)slab->cache->size };

		if (slub_is_free(slab, i) ||
		    (old && i < old->slots &&
		     walk->old->slots[old->first_slot + i] == checksum_slot(slab, i)))
			continue;
		err = find_kind_of_cache(walk, slab->cache->address, &object.kind);
		if (!err)
			err = add_newcomer(walk, object);
	}
	return err;
}

bool split_block_holds(struct split_block *block, uint64_t pfn, bool may_continue, bool is_held)
{
	bool is_inside = may_continue && pfn == block->next && pfn < block->end;

	if (!is_inside)
		block->end = is_held ? ram_split_block_end(pfn) : 0;
	block->next = pfn + 1;
	return is_inside;
}

static enum page_kind kind_of_block(const struct ram_shape *shape)
{
	if (shape->kind == KIND_OWNERLESS)
		return OWNERLESS_PAGES;
	return shape->is_of_page_pool ? POOL_PAGES : PLAIN_PAGES;
}

static bool had_page(const struct ram_inventory *old, uint64_t pfn)
{
	return pfn / 64 < old->page_words && old->pages[pfn / 64] >> pfn % 64 & 1;
}

/* A file system leaves truncated pages that still have buffers to be reclaimed. */
static int compare_page(struct inventory_walk *walk, const struct ram_window *window, size_t index)
{
	uint64_t pfn = window->first_pfn + index;
	const struct ram_page *page = ram_map_page(&walk->map, pfn);
	const struct ram_shape *shape;
	uint16_t old_reach = 0;
	bool is_old, is_inside, may_continue = ram_page_may_continue(&walk->map, page);

	if (!page || page->kind < KIND_LOOSE || page->offset)
		return 0;
	shape = &walk->map.shapes[page->shape];
	is_old = had_page(walk->old, pfn);
	is_inside = split_block_holds(&walk->split, pfn, may_continue, is_old);
	if (is_old || (page->kind == KIND_OWNERLESS && window->flags[index] & PAGE_FLAG(PRIVATE)))
		return 0;
	if (is_inside && had_page(walk->old, pfn - 1))
		old_reach = (uint16_t)(walk->split.end - pfn);
	return add_newcomer(walk,
			    (struct newcomer){ pfn << RAM_PAGE_SHIFT, shape->stride,
					       kind_of_block(shape), old_reach, may_continue });
}

static int compare_window(void *context, struct ram_window *window)
{
	struct inventory_walk *walk = context;
	int err = 0;

	for (size_t i = 0; i < window->pages.count && !err; i++) {
		if (window->pages.uses[i] == PAGE_SLAB)
			err = compare_slab(walk, window, i);
		else if (window->pages.uses[i] != PAGE_FREE)
			err = compare_page(walk, window, i);
	}
	return err;
}

int ram_inventory_compare(const struct ram_inventory *inventory, const struct kernel_layout *layout,
			  uint64_t budget, struct newcomer_list *newcomers)
{
	static const struct newcomer_kind page_kinds[PAGE_KINDS] = {
		[PLAIN_PAGES] = { "pages", true },
		[POOL_PAGES] = { "pages of a page_pool", true },
		[OWNERLESS_PAGES] = { "user pages with no owner", true, true },
	};
	struct inventory_walk walk = { .old = inventory, .newcomers = newcomers };
	int err = open_walk(&walk, layout, budget);

	for (size_t i = 0; i < PAGE_KINDS && !err; i++)
		err = add_kind(&walk, page_kinds[i]);
	if (!err)
		err = ram_map_survey(&walk.map);
	if (!err)
		err = ram_map_visit(&walk.map, compare_window, &walk);
	close_walk(&walk);
	return err;
}

void newcomer_list_release(struct newcomer_list *newcomers)
{
	free(newcomers->items);
	free(newcomers->kinds);
	*newcomers = (struct newcomer_list){ 0 };
}
