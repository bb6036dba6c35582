// SPDX-License-Identifier: GPL-2.0
/*
 * Any page may start with two words that look like the header of a mmapped chunk. glibc's totals
 * tell how many of those we have taken, and their bytes. They are dropped if just one set of the
 * mappings has that number and that sum.
 */
#include <stdlib.h>
#include <string.h>

#include "glibc_malloc.h"

#define MAX_FALSE_MAPPINGS 1024
#define MAX_TRIES (1 << 20)

struct subset_search {
	/* The mappings are in order of length. Each sum is that of the lengths before an index. */
	const struct address_range *sorted;
	uint64_t *sums;
	size_t total, wanted;
	size_t chosen[MAX_FALSE_MAPPINGS], found[MAX_FALSE_MAPPINGS];
	size_t solutions, tries;
};

static uint64_t length_of(struct address_range range)
{
	return range.end - range.start;
}

static int compare_lengths(const void *left, const void *right)
{
	const struct address_range *a = left, *b = right;

	return COMPARE(length_of(*a), length_of(*b));
}

/* Chooses `count` more mappings from `first` on, whose lengths add up to `bytes`. */
static void choose(struct subset_search *search, size_t first, size_t count, uint64_t bytes)
{
	const uint64_t *sums = search->sums;

	if (!count) {
		if (!bytes && !search->solutions++)
			memcpy(search->found, search->chosen, sizeof(search->found));
		return;
	}
	if (sums[search->total] - sums[search->total - count] < bytes)
		return;
	for (size_t i = first; i + count <= search->total && sums[i + count] - sums[i] <= bytes;
	     i++) {
		if (search->solutions > 1 || ++search->tries > MAX_TRIES)
			return;
		search->chosen[count - 1] = i;
		choose(search, i + 1, count - 1, bytes - length_of(search->sorted[i]));
	}
}

bool glibc_find_false_mappings(struct glibc_malloc *glibc)
{
	/* The total of 2.43 may be a little too large; see check_mapped_chunks(). */
	uint64_t excess =
		roundup(glibc->found.mapped_bytes - glibc->parameters.mapped_bytes, MIN_PAGE);
	struct subset_search search = {
		.sorted = glibc->mappings.ranges,
		.total = glibc->mappings.count,
		.wanted = glibc->mappings.count - glibc->parameters.mapped_count,
	};

	if (!glibc->parameters.is_found || search.total <= glibc->parameters.mapped_count ||
	    search.wanted > MAX_FALSE_MAPPINGS)
		return false;
	search.sums = calloc(search.total + 1, sizeof(*search.sums));
	if (!search.sums) {
		glibc->failure = -ENOMEM;
		return false;
	}
	qsort(glibc->mappings.ranges, search.total, sizeof(*search.sorted), compare_lengths);
	for (size_t i = 0; i < search.total; i++)
		search.sums[i + 1] = search.sums[i] + length_of(search.sorted[i]);
	choose(&search, 0, search.wanted, excess);
	free(search.sums);
	if (search.solutions != 1 || search.tries > MAX_TRIES)
		return false;
	for (size_t i = 0; i < search.wanted; i++) {
		uint64_t start = search.sorted[search.found[i]].start;

		glibc_add_range(glibc, &glibc->false_mappings, start, start + WORD);
	}
	range_list_merge(&glibc->false_mappings);
	return true;
}
