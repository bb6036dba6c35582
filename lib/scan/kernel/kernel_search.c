// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps what the steps of a pass share: the budget, the dead ranges, the blocks, and cached pages.
 */
#include "kernel_search.h"

#include <stdlib.h>
#include <string.h>

#include "util/array.h"
#include "util/base.h"
#include "util/units.h"

#define MIN_CAPACITY 64
/* Each of the two caches gets at most this share of the budget, and this much. */
#define CACHE_SHARE 8
#define MAX_CACHE_BYTES (64 * MIB)
#define MIN_SLOTS 16

int search_spend(struct kernel_search *search, uint64_t bytes)
{
	if (bytes > search->budget)
		return -ENOSPC;
	search->budget -= bytes;
	return 0;
}

int search_grow(struct kernel_search *search, void *pointer_to_items, size_t *capacity,
		size_t wanted, size_t item_size)
{
	size_t before = *capacity;

	if (wanted <= before)
		return 0;
	wanted = MAX(wanted, MAX(2 * before, MIN_CAPACITY));
	if ((wanted - before) * item_size > search->budget)
		return -ENOSPC;
	return array_grow(pointer_to_items, capacity, wanted, item_size) ?:
		       search_spend(search, (*capacity - before) * item_size);
}

static size_t descriptor_bytes(const struct kernel_search *search)
{
	return (size_t)MAX_WINDOW_PAGES * search->kernel.layout->page.whole.size;
}

static int make_buffers(struct kernel_search *search)
{
	const struct kcore *kcore = &search->kernel.kcore;
	uint64_t share = MIN(search->budget / CACHE_SHARE, MAX_CACHE_BYTES), ram_pages = 0;
	size_t pages = MAX(share >> kcore->page_shift, MIN_SLOTS);

	for (size_t i = 0; i < kcore->ram_count; i++)
		ram_pages += kcore->ram[i].size >> kcore->page_shift;
	/* kernel_search_watch() makes copies of the changed pages. */
	if (search_spend(search, WINDOW_BYTES + descriptor_bytes(search) +
					 2 * pages * (kcore->page_size + sizeof(uint64_t))))
		return -ENOSPC;
	search->cached.slots = search->changed.limit = pages;
	search->changed.slots =
		MIN(2 * ram_pages, search->budget / CACHE_SHARE / sizeof(uint32_t)) | 1;
	if (search_spend(search, search->changed.slots * sizeof(uint32_t)))
		return -ENOSPC;
	search->buffer = kcore_buffer_new(WINDOW_BYTES);
	search->descriptors = kcore_buffer_new(descriptor_bytes(search));
	search->cached.bytes = kcore_buffer_new(pages * kcore->page_size);
	search->cached.addresses = calloc(pages, sizeof(*search->cached.addresses));
	search->changed.pages = calloc(pages, sizeof(*search->changed.pages));
	search->changed.checksums = calloc(search->changed.slots, sizeof(uint32_t));
	if (!search->buffer || !search->descriptors || !search->cached.bytes ||
	    !search->cached.addresses || !search->changed.pages || !search->changed.checksums)
		return -ENOMEM;
	return 0;
}

int kernel_search_open(struct kernel_search *search, const struct kernel_layout *layout,
		       struct error *error)
{
	search->caches.kernel = &search->kernel;
	return kernel_memory_open(&search->kernel, layout, error) ?: make_buffers(search);
}

void kernel_search_close(struct kernel_search *search)
{
	if (search->kernel.layout) {
		kcore_buffer_free(search->buffer, WINDOW_BYTES);
		kcore_buffer_free(search->descriptors, descriptor_bytes(search));
		kcore_buffer_free(search->cached.bytes,
				  search->cached.slots * search->kernel.kcore.page_size);
		kernel_memory_close(&search->kernel);
	}
	for (size_t i = 0; i < CANDIDATE_SPACES; i++)
		free(search->spaces[i].items);
	slub_caches_clear(&search->caches);
	marker_free(search->marker);
	free(search->dead.ranges);
	free(search->suspected.ranges);
	free(search->queued);
	free(search->blocks);
	free(search->cached.addresses);
	free(search->changed.checksums);
	free(search->changed.pages);
}

size_t kernel_search_suspects(const struct kernel_search *search)
{
	size_t count = 0;

	SUSPECT_FOREACH_IN_SEARCH(suspect, search)
		count++;
	return count;
}

struct candidate *candidate_from(const struct candidate_list *list, uint64_t address)
{
	return list->items + SEARCH_FIRST(i, list->count, list->items[i].address >= address);
}

struct candidate *candidate_at(const struct candidate_list *list, uint64_t address)
{
	struct candidate *found = candidate_from(list, address);

	return found < list->items + list->count && found->address == address ? found : NULL;
}

void search_clear(struct kernel_search *search, struct candidate *suspect,
		  enum candidate_state state)
{
	if (suspect->state != CANDIDATE_SUSPECT)
		return;
	suspect->state = state;
	search->quiet_passes = 0;
}

size_t search_queued_from(const struct kernel_search *search, uint64_t address)
{
	return SEARCH_FIRST(i, search->queued_count, search->queued[i] >= address);
}

void search_free_queued(const struct kernel_search *search, struct slub_slab *slab)
{
	uint64_t size = slab->cache->size, end = slab->address + slab->count * size;

	for (size_t i = search_queued_from(search, slab->address);
	     i < search->queued_count && search->queued[i] < end; i++)
		slub_set_free(slab, (search->queued[i] - slab->address) / size);
}

static int add_linear(struct kernel_search *search, struct range_list *list, uint64_t start,
		      uint64_t end)
{
	int err;

	if (list->count && list->ranges[list->count - 1].end == start) {
		list->ranges[list->count - 1].end = end;
		return 0;
	}
	err = SEARCH_RESERVE(search, list->ranges, list->capacity, list->count + 1);
	if (!err)
		list->ranges[list->count++] = (struct address_range){ start, end };
	return err;
}

static int add_range(struct kernel_search *search, struct range_list *list, uint64_t address,
		     uint64_t size)
{
	int err = 0;

	while (size && !err) {
		uint64_t linear, length = kcore_translate(&search->kernel.kcore, address, &linear);

		length = MIN(length, size);
		err = linear ? add_linear(search, list, linear, linear + length) : 0;
		address += length;
		size -= length;
	}
	return err;
}

int search_exclude(struct kernel_search *search, uint64_t address, uint64_t size)
{
	return add_range(search, &search->dead, address, size);
}

int search_exclude_member(struct kernel_search *search, uint64_t address,
			  const struct layout_member *member)
{
	return search_exclude(search, address + member->offset, member->size);
}

void ranges_erase(const struct range_list *list, uint64_t linear, unsigned char *bytes, size_t size)
{
	for (const struct address_range *range = list->ranges + range_list_after(list, linear);
	     range < list->ranges + list->count && range->start < linear + size; range++) {
		uint64_t start = MAX(range->start, linear);

		memset(bytes + (start - linear), 0, MIN(range->end, linear + size) - start);
	}
}

/* The candidates of all spaces are numbered in a row. */
static uint32_t number_of(const struct kernel_search *search, const struct candidate *candidate)
{
	const struct candidate_list *list = search->spaces;
	size_t earlier = 0;

	for (; (uintptr_t)candidate - (uintptr_t)list->items >= list->count * sizeof(*candidate);
	     list++)
		earlier += list->count;
	return (uint32_t)(earlier + (size_t)(candidate - list->items));
}

struct candidate *search_owner(const struct kernel_search *search, const struct block *block)
{
	const struct candidate_list *list = search->spaces;
	size_t number = block->group;

	for (; number >= list->count; list++)
		number -= list->count;
	return &list->items[number];
}

int search_add_handle(struct kernel_search *search, struct candidate *suspect, uint64_t address,
		      uint64_t size)
{
	size_t before = search->block_capacity;
	int err = SEARCH_RESERVE(search, search->blocks, search->block_capacity,
				 search->block_count + 1);

	if (!err)
		err = search_spend(search,
				   (search->block_capacity - before) * MARKER_BYTES_PER_BLOCK);
	if (!err)
		search->blocks[search->block_count++] = (struct block){
			.address = address,
			.size = size,
			.group = number_of(search, suspect),
		};
	return err;
}

int search_add_block(struct kernel_search *search, struct candidate *suspect, uint64_t address,
		     uint64_t size)
{
	return search_add_handle(search, suspect, address, size) ?:
		       add_range(search, &search->suspected, address, size);
}

/*
 * Descriptors are dead only to the sweep, which reads them in a way of its own. Here they lose only
 * the freelists of the slabs that their pages once were.
 */
static void erase_in_descriptors(const struct kernel_memory *kernel, uint64_t page,
				 unsigned char *bytes)
{
	const struct kcore *kcore = &kernel->kcore;
	uint64_t size = kernel->layout->page.whole.size, start = page - kernel->descriptors.start;

	for (uint64_t pfn = howmany(start, size); (pfn + 1) * size <= start + kcore->page_size;
	     pfn++)
		page_erase_stale_word(kernel->layout, kcore_linear(kcore, pfn << kcore->page_shift),
				      PAGE_KERNEL, bytes + (pfn * size - start));
}

static bool find_page(void *context, uint64_t address, struct extent *extent)
{
	struct kernel_search *search = context;
	struct kcore *kcore = &search->kernel.kcore;
	uint64_t page = address & -kcore->page_size;
	size_t slot = (address >> kcore->page_shift) % search->cached.slots;
	unsigned char *bytes = search->cached.bytes + slot * kcore->page_size;

	/* The low bit tells page 0 from an empty slot. */
	if (search->cached.addresses[slot] != (page | 1)) {
		uint64_t linear;

		kcore_translate(kcore, page, &linear);
		if (!linear || !kcore_read(kcore, linear, bytes, kcore->page_size))
			memset(bytes, 0, kcore->page_size);
		else if (range_holds(search->kernel.descriptors, page))
			erase_in_descriptors(&search->kernel, page, bytes);
		else
			ranges_erase(&search->dead, linear, bytes, kcore->page_size);
		search->cached.addresses[slot] = page | 1;
	}
	*extent = (struct extent){ page, page + kcore->page_size, bytes };
	return extent->end > page;
}

struct memory search_memory(struct kernel_search *search)
{
	return (struct memory){ find_page, search };
}

void search_flush(struct kernel_search *search)
{
	memset(search->cached.addresses, 0,
	       search->cached.slots * sizeof(*search->cached.addresses));
	kcore_flush(&search->kernel.kcore);
}
