// SPDX-License-Identifier: GPL-2.0
/*
 * Turns extents into blocks, in one walk over the tree. The claims of the caches are in the same
 * order as the blocks, and each must meet a block of its class.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "extent_record.h"

#define WORD_BITS 64

struct extent_walk {
	struct jemalloc *jemalloc;
	struct heap_map *map;
	/* These are of the last extent. Its last page must have an entry, like its first. */
	struct address_range pages;
	uint64_t record;
	bool awaits_last_page;
	/* This is the first claim that has not met its block, and its address; or UINT64_MAX. */
	size_t claim;
	uint64_t claimed;
	struct jemalloc_arena *arenas[ARENA_MASK + 1];
	/* The counts of extents that name no arena go here. */
	struct jemalloc_arena no_arena;
};

static void doubt_extent(struct extent_walk *walk, uint64_t address, const char *fault)
{
	heap_map_doubt(walk->map, "jemalloc's extent at %#" PRIx64 " %s", address, fault);
}

static void go_to_claim(struct extent_walk *walk, size_t index)
{
	const struct jemalloc *jemalloc = walk->jemalloc;

	walk->claim = index;
	walk->claimed =
		index < jemalloc->claim_count ? jemalloc->claims[index].address : UINT64_MAX;
}

static void doubt_claim(struct extent_walk *walk)
{
	heap_map_doubt(walk->map,
		       "a thread cache of jemalloc holds %#" PRIx64
		       ", which is no allocated block of its size, or was freed twice",
		       walk->claimed);
}

/* Passes the claims up to the end of a block, and adds the block unless one of them is for it. */
static int add_unless_claimed(struct extent_walk *walk, struct address_range block,
			      unsigned int size_class)
{
	bool is_cached = false, is_internal = false;

	for (; walk->claimed < block.end; go_to_claim(walk, walk->claim + 1)) {
		uint32_t claimed_class = walk->jemalloc->claims[walk->claim].size_class;
		bool is_first = !is_cached && !is_internal;

		if (is_first && claimed_class == INTERNAL_BLOCK && walk->claimed >= block.start)
			is_internal = true;
		else if (is_first && claimed_class == size_class && walk->claimed == block.start)
			is_cached = true;
		else
			doubt_claim(walk);
	}
	walk->jemalloc->has_been_used |= is_cached;
	if (is_internal)
		return range_list_add(&walk->map->records, block.start, block.end);
	if (!is_cached)
		heap_map_add_block(walk->map, walk->jemalloc->image, block.start,
				   block.end - block.start);
	return 0;
}

static inline int add_block(struct extent_walk *walk, uint64_t address, uint64_t size,
			    unsigned int size_class)
{
	if (walk->claimed < address + size)
		return add_unless_claimed(walk, (struct address_range){ address, address + size },
					  size_class);
	heap_map_add_block(walk->map, walk->jemalloc->image, address, size);
	return 0;
}

static int take_slab(struct extent_walk *walk, const struct jemalloc_extent *record,
		     struct jemalloc_arena *arena)
{
	struct jemalloc *jemalloc = walk->jemalloc;
	unsigned int size_class = extent_class(jemalloc, record), used = 0;
	const struct small_class *class = &jemalloc->classes[size_class % MAX_SMALL_CLASSES];
	uint64_t bitmap[MAX_SLAB_REGIONS / WORD_BITS], start = walk->pages.start;

	if (size_class >= jemalloc->class_count || record->address != start ||
	    walk->pages.end - start != class->slab_size ||
	    !memory_image_read(jemalloc->image, walk->record + sizeof(*record), bitmap,
			       howmany(class->region_count, WORD_BITS) * WORD)) {
		doubt_extent(walk, start, "is no slab of its size class");
		return 0;
	}
	for (uint32_t first = 0; first < class->region_count; first += WORD_BITS) {
		uint64_t in_use = ~bitmap[first / WORD_BITS];

		if (class->region_count - first < WORD_BITS)
			in_use &= (UINT64_C(1) << (class->region_count - first)) - 1;
		for (; in_use; in_use &= in_use - 1, used++) {
			uint64_t index = first + (uint64_t)__builtin_ctzll(in_use);

			if (add_block(walk, start + index * class->region_size, class->region_size,
				      size_class))
				return -ENOMEM;
		}
	}
	if (used + extent_free_regions(jemalloc, record) != class->region_count)
		doubt_extent(walk, start,
			     "has a bitmap that does not match its count of free regions");
	arena->regions[size_class] += used;
	walk->map->totals.allocated += used * class->region_size;
	return 0;
}

/*
 * From 5.3.1 on a large block may have any number of pages, and its class is the next above that. A
 * small block that the profiler has sampled has an extent to itself too, but keeps its class.
 */
static int take_large(struct extent_walk *walk, const struct jemalloc_extent *record)
{
	const struct jemalloc *jemalloc = walk->jemalloc;
	unsigned int size_class = extent_class(jemalloc, record);
	uint64_t room = walk->pages.end - walk->pages.start - jemalloc->large_padding;
	uint64_t class_size = jemalloc_class_size(jemalloc, size_class);
	uint64_t size = MIN(room, class_size);
	bool is_sampled = size_class < jemalloc->class_count;

	if (!size || size > walk->pages.end - record->address) {
		doubt_extent(walk, walk->pages.start, "has no room for its block");
		return 0;
	}
	if (!is_sampled &&
	    (room > class_size || room <= jemalloc_class_size(jemalloc, size_class - 1)))
		doubt_extent(walk, walk->pages.start, "does not have the size of its class");
	/* The statistics count the whole extent of a sampled block, but from 5.3.1 on nothing. */
	if (!is_sampled || !jemalloc->has_named_arenas)
		walk->map->totals.allocated += room;
	return add_block(walk, record->address, size, size_class);
}

static int take_active(struct extent_walk *walk, const struct jemalloc_extent *record)
{
	const struct jemalloc *jemalloc = walk->jemalloc;
	struct jemalloc_arena *arena = walk->arenas[record->bits & ARENA_MASK];

	if (!arena) {
		doubt_extent(walk, walk->pages.start, "belongs to no arena that was found");
		arena = &walk->no_arena;
	}
	if (jemalloc->series == JEMALLOC_5_3 && record->bits & HPA_BIT)
		heap_map_doubt(walk->map, "jemalloc runs with its option \"hpa\", under which "
					  "freed extents may pass for blocks");
	arena->active_pages += (walk->pages.end - walk->pages.start) / jemalloc->page_size;
	return record->bits & SLAB_BIT ? take_slab(walk, record, arena) : take_large(walk, record);
}

static int add_to_heaps(struct range_list *heaps, struct address_range pages)
{
	if (!heaps->count || heaps->ranges[heaps->count - 1].end != pages.start)
		return range_list_add(heaps, pages.start, pages.end);
	heaps->ranges[heaps->count - 1].end = pages.end;
	return 0;
}

static void end_extent(struct extent_walk *walk)
{
	if (walk->awaits_last_page)
		doubt_extent(walk, walk->pages.start, "does not end where its record says");
	walk->awaits_last_page = false;
}

static int take_entry(void *context, const struct tree_entry *entry)
{
	struct extent_walk *walk = context;
	struct jemalloc *jemalloc = walk->jemalloc;
	struct jemalloc_extent record;
	unsigned int state;

	if (entry->page < walk->pages.end) {
		if (entry->record != walk->record)
			doubt_extent(walk, walk->pages.start, "overlaps another");
		walk->awaits_last_page = entry->page + jemalloc->page_size < walk->pages.end;
		return 0;
	}
	end_extent(walk);
	if (!extent_read_record(jemalloc, entry, &record)) {
		doubt_extent(walk, entry->page, "has a record of other memory");
		return 0;
	}
	if (!range_list_find(&jemalloc->bases, entry->record))
		doubt_extent(walk, entry->page, "has its record outside the metadata");
	walk->record = entry->record;
	walk->pages = extent_pages(jemalloc, &record);
	walk->awaits_last_page = entry->page + jemalloc->page_size < walk->pages.end;
	if (add_to_heaps(&walk->map->heaps, walk->pages))
		return -ENOMEM;
	state = extent_state(jemalloc, &record);
	if (state > EXTENT_MERGING)
		doubt_extent(walk, entry->page, "is in no known state");
	jemalloc->has_been_used |= state != EXTENT_ACTIVE && state != EXTENT_RETAINED;
	if (!extent_is_in_use(jemalloc, &record))
		return 0;
	if (entry->size_class != extent_class(jemalloc, &record))
		doubt_extent(walk, entry->page,
			     "has another size class in the tree than in its record");
	return take_active(walk, &record);
}

int jemalloc_read_extents(struct jemalloc *jemalloc)
{
	struct extent_walk *walk = calloc(1, sizeof(*walk));
	int err;

	if (!walk)
		return -ENOMEM;
	walk->jemalloc = jemalloc;
	walk->map = jemalloc->map;
	for (size_t i = 0; i < jemalloc->arena_count; i++)
		walk->arenas[jemalloc->arenas[i].index] = &jemalloc->arenas[i];
	go_to_claim(walk, 0);
	err = jemalloc_walk_tree(jemalloc, take_entry, walk);
	end_extent(walk);
	if (walk->claim < jemalloc->claim_count)
		doubt_claim(walk);
	jemalloc->has_been_used |= walk->map->totals.blocks > 0;
	free(walk);
	return err;
}
