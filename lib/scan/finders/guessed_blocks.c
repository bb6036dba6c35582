// SPDX-License-Identifier: GPL-2.0
/*
 * An interpreter's pools, an unknown allocator's heap and a program's own mappings have no records
 * that we can read. But an object is seldom in use unless a pointer leads to its start.
 */
#include "guessed_blocks.h"

#include <stdlib.h>

#include "scan/address_filter.h"
#include "util/base.h"
#include "util/search.h"

#define WORD sizeof(uint64_t)
/* Allocators align their objects so, and a pointer to any other place is to a member. */
#define GRANULE 16
/* For less than this share of the memory, it is not worth a sweep over the known heaps. */
#define NOTABLE_SHARE 32

struct guesswork {
	struct memory_image *image;
	struct range_list unknown;
	/* For each unknown range: how many granules the earlier ones have. */
	uint64_t *first_granules;
	uint64_t granules;
	uint64_t *cuts; /* This has a bit for each granule. */
	struct address_filter filter;
};

static int find_unknown(struct guesswork *work, const struct range_list *known)
{
	const struct memory_image *image = work->image;
	struct range_list taken = { 0 };
	int err = range_list_append(&taken, known);

	for (size_t i = 0; !err && i < image->region_count; i++) {
		if (image->regions[i].traits & (REGION_SHARED | REGION_RINGS))
			err = range_list_add(&taken, image->regions[i].start,
					     image->regions[i].end);
	}
	range_list_merge(&taken);
	for (size_t i = 0; !err && i < image->run_count; i++) {
		struct address_range rest = { image->runs[i].start, image->runs[i].end }, gap;

		while (!err && range_list_next_gap(&taken, &rest, &gap)) {
			gap = (struct address_range){ roundup(gap.start, GRANULE),
						      gap.end & -GRANULE };
			if (gap.start < gap.end)
				err = range_list_add(&work->unknown, gap.start, gap.end);
		}
	}
	range_list_release(&taken);
	return err;
}

static bool is_cut(const struct guesswork *work, uint64_t granule)
{
	return work->cuts[granule / 64] >> granule % 64 & 1;
}

static void cut_at(struct guesswork *work, uint64_t address)
{
	const struct address_range *range = range_list_find(&work->unknown, address);
	uint64_t granule;

	if (!range)
		return;
	granule = work->first_granules[range - work->unknown.ranges] +
		  (address - range->start) / GRANULE;
	work->cuts[granule / 64] |= UINT64_C(1) << granule % 64;
}

static void cut_from(struct guesswork *work, struct address_range range)
{
	struct memory memory = memory_image_memory(work->image);
	uint64_t pointers[FILTER_BATCH / WORD];
	struct extent extent;

	range.start = roundup(range.start, WORD);
	while (memory_next(&memory, &range.start, range.end, &extent)) {
		size_t size = extent.end - extent.start;

		for (size_t at = 0; at < size; at += FILTER_BATCH) {
			size_t count =
				address_filter_pick(&work->filter, extent.bytes + at,
						    MIN(size - at, FILTER_BATCH), WORD, pointers);

			for (size_t i = 0; i < count; i++) {
				if (pointers[i] % GRANULE == 0)
					cut_at(work, pointers[i]);
			}
		}
	}
}

static int find_cuts(struct guesswork *work, const struct heap_map *map)
{
	struct address_range rest = { 0, UINT64_MAX }, gap;

	work->first_granules = calloc(work->unknown.count, sizeof(*work->first_granules));
	for (size_t i = 0; work->first_granules && i < work->unknown.count; i++) {
		const struct address_range *range = &work->unknown.ranges[i];

		work->first_granules[i] = work->granules;
		work->granules += (range->end - range->start) / GRANULE;
		address_filter_add(&work->filter, range->start, range->end - 1);
	}
	work->cuts = calloc(work->granules / 64 + 1, sizeof(*work->cuts));
	if (!work->first_granules || !work->cuts)
		return -ENOMEM;
	if (work->granules * GRANULE >= memory_image_size(work->image) / NOTABLE_SHARE) {
		cut_from(work, rest);
		return 0;
	}
	while (range_list_next_gap(&map->heaps, &rest, &gap))
		cut_from(work, gap);
	return 0;
}

/* Each range is one piece at least. Past the room that there is, a cut is ignored. */
static void make_pieces(const struct guesswork *work, struct heap_map *pieces)
{
	for (size_t i = 0; i < work->unknown.count; i++) {
		const struct address_range *range = &work->unknown.ranges[i];
		uint64_t start = range->start, granule = work->first_granules[i];

		for (uint64_t end = start + GRANULE; end <= range->end; end += GRANULE) {
			size_t room = pieces->block_capacity - pieces->block_count;

			if (end < range->end &&
			    (!is_cut(work, ++granule) || room <= work->unknown.count - i))
				continue;
			if (room)
				pieces->blocks[pieces->block_count++] =
					(struct block){ start, end - start, .is_guess = true };
			start = end;
		}
	}
}

int guessed_blocks_add(struct heap_map *map, struct memory_image *image,
		       const struct range_list *known)
{
	struct guesswork *work = calloc(1, sizeof(*work));
	struct heap_map pieces = { 0 };
	int err;

	if (!work)
		return -ENOMEM;
	work->image = image;
	err = find_unknown(work, known);
	if (!err && work->unknown.count)
		err = find_cuts(work, map);
	/* Until they have been merged in, the pieces take their memory twice. */
	if (!err)
		err = heap_map_reset(&pieces, map->block_capacity - map->block_count);
	if (!err) {
		make_pieces(work, &pieces);
		heap_map_merge_blocks(map, &pieces);
	}
	heap_map_release(&pieces);
	range_list_release(&work->unknown);
	free(work->first_granules);
	free(work->cuts);
	free(work);
	return err;
}
