// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the suspects among the pages that drivers took. A block of pages is held by a pointer into
 * its part of the direct map or into its descriptors, by its physical address, or by a mapping. A
 * page frame number does not count, since too many small numbers would look like one.
 *
 * Pages that another allocator hands on are no driver's, and leave the report. A user's page is a
 * suspect only if it has no owner left, as when a driver has kept its reference.
 */
#include <linux/kernel-page-flags.h>

#include "kernel_search.h"
#include "util/base.h"

#define FLAG(name) (UINT64_C(1) << KPF_##name)
#define OTHERS_FLAGS (FLAG(SLAB) | FLAG(PGTABLE) | FLAG(LRU) | FLAG(SWAPBACKED) | FLAG(HUGE))
#define OWNERLESS_FLAGS (FLAG(LRU) | FLAG(SWAPBACKED))

/* Returns the block that contains a physical address, or else the first one after it. */
static struct candidate *block_from(const struct candidate_list *list, uint64_t physical)
{
	return list->items + SEARCH_FIRST(i, list->count,
					  list->items[i].address + list->items[i].size > physical);
}

static int take_mapping(void *context, uint64_t physical, uint64_t size, bool is_table)
{
	struct kernel_search *search = context;
	const struct candidate_list *list = &search->spaces[IN_PAGES];

	for (struct candidate *block = block_from(list, physical);
	     block < list->items + list->count && block->address < physical + size; block++) {
		if (block->state != CANDIDATE_SUSPECT)
			continue;
		if (is_table)
			block->state = CANDIDATE_FREED;
		else
			search_clear(search, block, CANDIDATE_REACHED);
		block->sightings++;
	}
	return 0;
}

static bool is_in_other_suspect(const struct kernel_search *search, uint64_t linear, uint64_t size)
{
	size_t next = range_list_after(&search->suspected, linear);

	return next < search->suspected.count &&
	       search->suspected.ranges[next].start < linear + size;
}

static void ask(struct kernel_search *search, struct candidate *suspect)
{
	struct kernel_memory *kernel = &search->kernel;
	uint64_t linear = kcore_linear(&kernel->kcore, suspect->address), flags;
	uint64_t others = OTHERS_FLAGS & ~(suspect->is_ownerless ? OWNERLESS_FLAGS : 0);

	if (!kcore_ram_at(&kernel->kcore, linear) ||
	    !kcore_read_flags(&kernel->kcore, kernel_pfn(kernel, linear), &flags, 1))
		return;
	if (flags & (FLAG(BUDDY) | others) || is_in_other_suspect(search, linear, suspect->size)) {
		suspect->state = CANDIDATE_FREED;
		return;
	}
	suspect->sighted = true;
	/* With no count, the page is on its way back, or its owner keeps it in a way of its own. */
	if (flags & (FLAG(MMAP) | FLAG(OFFLINE) | FLAG(HWPOISON)) ||
	    !KERNEL_MEMBER(kernel, kernel_descriptor(kernel, linear), page.refcount)) {
		search_clear(search, suspect, CANDIDATE_REACHED);
		suspect->sightings++;
	}
}

/* Its neighbours on the LRU list point into the descriptor, and a holder points to its start. */
static int add_descriptor_starts(struct kernel_search *search, struct candidate *suspect,
				 uint64_t start, uint64_t end)
{
	int err = 0;

	for (; start < end && !err; start += search->kernel.layout->page.whole.size)
		err = search_add_handle(search, suspect, start, 1);
	return err;
}

static int add_blocks(struct kernel_search *search, struct candidate *suspect)
{
	const struct kernel_memory *kernel = &search->kernel;
	uint64_t linear = kcore_linear(&kernel->kcore, suspect->address);
	uint64_t descriptors = kernel_descriptor(kernel, linear);
	uint64_t descriptors_end = kernel_descriptor(kernel, linear + suspect->size);
	int err = search_add_block(search, suspect, linear, suspect->size);

	if (!err && suspect->is_ownerless)
		err = add_descriptor_starts(search, suspect, descriptors, descriptors_end);
	else if (!err)
		err = search_add_handle(search, suspect, descriptors,
					descriptors_end - descriptors);
	if (!err)
		err = search_add_handle(search, suspect, suspect->address, 1);
	return err;
}

bool page_blocks_has_suspect(const struct kernel_search *search, uint64_t linear)
{
	const struct candidate_list *list = &search->spaces[IN_PAGES];
	uint64_t physical = kernel_pfn(&search->kernel, linear) << search->kernel.kcore.page_shift;
	const struct candidate *block = block_from(list, physical);

	return block < list->items + list->count && block->address <= physical &&
	       block->state == CANDIDATE_SUSPECT;
}

bool page_blocks_overlap(const struct kernel_search *search, uint64_t physical, uint64_t size)
{
	const struct candidate_list *list = &search->spaces[IN_PAGES];
	const struct candidate *block = block_from(list, physical);

	return block < list->items + list->count && block->address < physical + size;
}

/* A page_pool's cache still names the pages that it handed out last. `last` is the previous pool.
 */
static int exclude_spent_pool_slots(struct kernel_search *search, const struct candidate *suspect,
				    uint64_t *last)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct layout_member *slots = &kernel->layout->page_pool.slots;
	uint64_t descriptor = kernel_descriptor(kernel, candidate_start(search, suspect));
	uint64_t pool, count;

	if (!kernel->layout->page_pool.count.size ||
	    !is_pool_signature(KERNEL_MEMBER(kernel, descriptor, page.pool_magic)))
		return 0;
	pool = KERNEL_MEMBER(kernel, descriptor, page_pool.of_page);
	if (!pool || pool == *last)
		return 0;
	*last = pool;
	count = KERNEL_MEMBER(kernel, pool, page_pool.count);
	if (count >= slots->count)
		return 0;
	return search_exclude(search, pool + slots->offset + count * slots->size,
			      (slots->count - count) * slots->size);
}

int page_blocks_confirm(struct kernel_search *search)
{
	struct candidate_list *list = &search->spaces[IN_PAGES];
	uint64_t pool = 0;
	bool any = false;
	int err = 0;

	range_list_merge(&search->suspected);
	SUSPECT_FOREACH(suspect, list) {
		ask(search, suspect);
		any |= suspect->state == CANDIDATE_SUSPECT;
	}
	if (any)
		err = kcore_visit_mappings(&search->kernel.kcore, take_mapping, search);
	SUSPECT_FOREACH(suspect, list) {
		if (!err && suspect->sighted)
			err = add_blocks(search, suspect);
		if (!err && suspect->sighted)
			err = exclude_spent_pool_slots(search, suspect, &pool);
	}
	return err;
}
