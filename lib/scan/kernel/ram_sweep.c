// SPDX-License-Identifier: GPL-2.0
/*
 * Streams RAM through the marker, a window at a time: the descriptors of pages that are in use, and
 * the pages that the kernel uses itself. Suspects, and what is dead, are zeroed in the copy first.
 */
#include <string.h>

#include "kernel_search.h"
#include "util/base.h"
#include "util/units.h"

/* A run is small enough to be marked while it is in the processor's cache. */
#define RUN_BYTES (128 * KIB)
#define GRANULE_SHIFT 12
#define GRANULES (UINT16_MAX + 1)
#define BATCH_WORDS 512

struct sweep {
	struct kernel_search *search;
	struct page_window window;
	struct slub_slab slab;
	uint64_t page_size, descriptor_size;
	/* An entry is 1 if a suspect lies in any 4 KB whose number has these low bits. */
	uint8_t has_suspect[GRANULES];
};

static void note_suspects(struct sweep *sweep)
{
	for (size_t i = 0; i < sweep->search->block_count; i++) {
		const struct block *block = &sweep->search->blocks[i];
		uint64_t first = block->address >> GRANULE_SHIFT;
		uint64_t last = (block->address + block->size) >> GRANULE_SHIFT;

		for (uint64_t at = first; at <= last && at - first < GRANULES; at++)
			sweep->has_suspect[at % GRANULES] = 1;
	}
}

static uint8_t is_near_suspect(const struct sweep *sweep, uint64_t word)
{
	return sweep->has_suspect[(word >> GRANULE_SHIFT) % GRANULES];
}

/* The kernel is full of pointers into the direct map, which the marker would all look up. */
static void mark_words(struct sweep *sweep, const unsigned char *bytes, size_t size)
{
	const uint64_t *words = (const void *)bytes;
	uint64_t picked[BATCH_WORDS];

	for (size_t left = size / sizeof(*words), batch; left; left -= batch, words += batch) {
		size_t count = 0;

		batch = MIN(left, BATCH_WORDS);
#pragma GCC unroll 8
		for (size_t i = 0; i < batch; i++) {
			uint64_t word = words[i];

			picked[count] = word;
			count += is_near_suspect(sweep, word);
		}
		if (count)
			marker_add_bytes(sweep->search->marker, picked, count * sizeof(*picked));
	}
}

static uint64_t address_of(const struct sweep *sweep, size_t index)
{
	return sweep->window.start + index * sweep->page_size;
}

static unsigned char *descriptor_of(const struct sweep *sweep, size_t index)
{
	return sweep->search->descriptors + index * sweep->descriptor_size;
}

static bool has_descriptor(const struct sweep *sweep, size_t index)
{
	return index < sweep->window.count && sweep->window.uses[index] != PAGE_FREE;
}

/* The descriptors of a suspect count only once it is reached. */
static void erase_stale_words(struct sweep *sweep, size_t index)
{
	enum page_use use = sweep->window.uses[index];
	uint64_t page = address_of(sweep, index);

	if (use == PAGE_SLAB_TAIL ||
	    (use >= PAGE_KERNEL && use < PAGE_SLAB && page_blocks_has_suspect(sweep->search, page)))
		memset(descriptor_of(sweep, index), 0, sweep->descriptor_size);
	else if (use != PAGE_SLAB)
		page_erase_stale_word(sweep->search->kernel.layout, page, use,
				      descriptor_of(sweep, index));
}

static void sweep_descriptors(struct sweep *sweep)
{
	struct kernel_memory *kernel = &sweep->search->kernel;

	for (size_t first = 0, end; first < sweep->window.count; first = end + 1) {
		size_t size;

		for (end = first; has_descriptor(sweep, end);)
			end++;
		size = (end - first) * sweep->descriptor_size;
		if (!size)
			continue;
		if (!kcore_read(&kernel->kcore, kernel_descriptor(kernel, address_of(sweep, first)),
				descriptor_of(sweep, first), size))
			memset(descriptor_of(sweep, first), 0, size);
		for (size_t i = first; i < end; i++)
			erase_stale_words(sweep, i);
		mark_words(sweep, descriptor_of(sweep, first), size);
	}
}

/* Leaves out the pages that lie wholly in a range, and need not be read. */
static void skip_pages(struct sweep *sweep, const struct range_list *list)
{
	struct page_window *window = &sweep->window;

	for (const struct address_range *range =
		     list->ranges + range_list_after(list, window->start);
	     range < list->ranges + list->count && range->start < window->end; range++) {
		size_t first =
			howmany(MAX(range->start, window->start) - window->start, sweep->page_size);
		size_t end = (MIN(range->end, window->end) - window->start) / sweep->page_size;

		for (size_t i = first; i < end; i++) {
			if (window->uses[i] < PAGE_SLAB)
				window->uses[i] = PAGE_FREE;
		}
	}
}

/* Returns whether any word of the page may point to a suspect. */
static bool note_change(struct sweep *sweep, uint64_t page, const uint64_t *words)
{
	struct kernel_search *search = sweep->search;
	uint32_t *known =
		&search->changed.checksums[page / sweep->page_size % search->changed.slots];
	uint64_t sum = 0, sum_of_sums = 0;
	uint32_t checksum;
	uint8_t near = 0;

	/* The checksum is Fletcher's, since a pointer that moves within the page must change it. */
#pragma GCC unroll 4
	for (size_t i = 0; i < sweep->page_size / sizeof(*words); i += 4) {
		uint64_t a = sum + words[i], b = a + words[i + 1], c = b + words[i + 2];

		sum = c + words[i + 3];
		sum_of_sums += a + b + c + sum;
		if (words[i] | words[i + 1] | words[i + 2] | words[i + 3])
			near |= is_near_suspect(sweep, words[i]) |
				is_near_suspect(sweep, words[i + 1]) |
				is_near_suspect(sweep, words[i + 2]) |
				is_near_suspect(sweep, words[i + 3]);
	}
	checksum = (uint32_t)hash_mix(sum, sum_of_sums);
	if (search->passes && *known != checksum && search->changed.count < search->changed.limit)
		search->changed.pages[search->changed.count++] = page;
	*known = checksum;
	return near;
}

/* A slab that cannot be decoded is scanned whole. */
static void erase_free_objects(struct sweep *sweep, size_t index, unsigned char *bytes)
{
	struct kernel_search *search = sweep->search;
	struct slub_slab *slab = &sweep->slab;
	uint64_t size;

	slab->size = page_window_compound(&sweep->window, &index) * sweep->page_size;
	slab->address = address_of(sweep, index);
	slab->bytes = bytes;
	if (!slub_slab_decode(slab, &search->caches, descriptor_of(sweep, index)))
		return;
	size = slab->cache->size;
	search_free_queued(search, slab);
	removed_files_erase(&search->kernel, slab);
	for (size_t word = 0; word < howmany(slab->count, 64); word++) {
		for (uint64_t bits = slab->free[word]; bits; bits &= bits - 1)
			memset(bytes + (word * 64 + (size_t)__builtin_ctzll(bits)) * size, 0, size);
	}
}

static void sweep_run(struct sweep *sweep, size_t first, size_t count)
{
	struct kernel_search *search = sweep->search;
	uint64_t start = address_of(sweep, first), page_size = sweep->page_size;
	bool near[MAX_WINDOW_PAGES];

	if (!kcore_read(&search->kernel.kcore, start, search->buffer, count * page_size))
		return;
	for (size_t i = 0; i < count; i++)
		near[i] = note_change(sweep, start + i * page_size,
				      (const void *)(search->buffer + i * page_size));
	for (size_t i = 0, head = 0, decoded = count; i < count; i++) {
		unsigned char *bytes = search->buffer + i * page_size;

		if (sweep->window.uses[first + i] != PAGE_SLAB_TAIL)
			head = i;
		if (!near[i])
			continue;
		if (sweep->window.uses[first + head] == PAGE_SLAB && decoded != head) {
			erase_free_objects(sweep, first + head, search->buffer + head * page_size);
			decoded = head;
		}
		ranges_erase(&search->dead, start + i * page_size, bytes, page_size);
		ranges_erase(&search->suspected, start + i * page_size, bytes, page_size);
		mark_words(sweep, bytes, page_size);
	}
}

/* A run ends only between slabs. */
static bool extends_run(const struct sweep *sweep, size_t first, size_t index)
{
	return index < sweep->window.count && sweep->window.uses[index] >= PAGE_KERNEL &&
	       ((index - first) * sweep->page_size < RUN_BYTES ||
		sweep->window.uses[index] == PAGE_SLAB_TAIL);
}

static void sweep_window(struct sweep *sweep)
{
	sweep_descriptors(sweep);
	skip_pages(sweep, &sweep->search->dead);
	skip_pages(sweep, &sweep->search->suspected);
	free_pages_drop(&sweep->search->kernel, &sweep->window, sweep->search->descriptors);
	for (size_t first = 0, end; first < sweep->window.count; first = MAX(end, first + 1)) {
		for (end = first; extends_run(sweep, first, end);)
			end++;
		if (end > first)
			sweep_run(sweep, first, end - first);
	}
}

int ram_sweep(struct kernel_search *search)
{
	struct kernel_memory *kernel = &search->kernel;
	struct sweep sweep = {
		.search = search,
		.page_size = kernel->kcore.page_size,
		.descriptor_size = kernel->layout->page.whole.size,
	};

	note_suspects(&sweep);
	for (size_t i = 0; i < kernel->kcore.ram_count; i++) {
		const struct kcore_segment *ram = &kernel->kcore.ram[i];

		for (uint64_t at = ram->address; at < ram->address + ram->size;
		     at = sweep.window.end) {
			if (!page_window_read(&sweep.window, kernel, at))
				return kernel->kcore.failure;
			sweep_window(&sweep);
		}
	}
	return kernel->kcore.failure;
}
