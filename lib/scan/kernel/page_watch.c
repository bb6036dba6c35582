// SPDX-License-Identifier: GPL-2.0
/*
 * A pointer that keeps moving between two pages is missed by one pass in four, and an object in a
 * busy queue may look the same each time that a pass comes by. So the pages that changed between
 * two passes, and the small suspects, are read many times in quick succession.
 *
 * Only a word that changes into a pointer to a suspect counts. Somebody has just written that one,
 * so it is not stale, and no freelist is needed to tell.
 */

#include "kernel_search.h"
#include "util/clock.h"

#define ROUNDS 24
#define BETWEEN_ROUNDS (20 * MILLISECOND)

/* A page may have been freed since the pass, and even be one of ours, full of kernel pointers. */
static bool is_still_kernels(struct kernel_search *search, uint64_t page)
{
	return page_use_now(&search->kernel, page) >= PAGE_KERNEL;
}

/*
 * A counter that goes up in whole pages passes through one physical address after another. Each
 * slab cache has such a one. An address that moves is also written over zeros, and over higher
 * ones.
 */
static bool has_counted_up(const struct kcore *kcore, uint64_t before, uint64_t word)
{
	return before && before < word && word < kcore_ram_end(kcore) &&
	       !((before | word) % kcore->page_size);
}

static void mark_new_words(struct kernel_search *search, uint64_t page, uint64_t *copy, bool first)
{
	struct kcore *kcore = &search->kernel.kcore;
	uint64_t *now = (void *)search->buffer, written = 0;

	if (!kcore_read(kcore, page, first ? copy : now, kcore->page_size) || first)
		return;
	for (size_t i = 0; i < kcore->page_size / sizeof(*now); i++) {
		uint64_t word = now[i];

		now[i] = word == copy[i] || has_counted_up(kcore, copy[i], word) ? 0 : word;
		written |= now[i];
		copy[i] = word;
	}
	if (!written || !is_still_kernels(search, page))
		return;
	ranges_erase(&search->dead, page, search->buffer, kcore->page_size);
	marker_add_bytes(search->marker, now, kcore->page_size);
}

int kernel_search_watch(struct kernel_search *search)
{
	uint64_t page_size = search->kernel.kcore.page_size;
	size_t size = (search->changed.count + 1) * page_size, kept = 0;
	unsigned char *copies = kcore_buffer_new(size);
	int err;

	for (size_t i = 0; i < search->block_count; i++) {
		if (search->blocks[i].reachability == REACHABLE)
			continue;
		search->blocks[kept] = search->blocks[i];
		search->blocks[kept++].reachability = DIRECTLY_LOST;
	}
	search->block_count = kept;
	err = copies ? search_start_marker(search) : -ENOMEM;
	for (int round = 0; round < ROUNDS && !err; round++) {
		for (size_t i = 0; i < search->changed.count; i++)
			mark_new_words(search, search->changed.pages[i],
				       (void *)(copies + i * page_size), !round);
		search_flush(search);
		search_compare_checksums(search, page_size);
		clock_sleep(BETWEEN_ROUNDS);
	}
	if (!err)
		search_clear_reached(search);
	kcore_buffer_free(copies, size);
	return err ?: search->kernel.kcore.failure;
}
