// SPDX-License-Identifier: GPL-2.0
/*
 * Finds out whether jemalloc runs with its option "cache_oblivious". Under it a large extent has
 * one page more than its block, which starts at a random place in the first.
 *
 * Most extents show the answer. But from 5.3.1 on a block may be some pages short of its class, so
 * one that starts on a page may fit both answers. The statistics of its arena then decide.
 */
#include "extent_record.h"
#include "word_search.h"

enum padding_evidence {
	SHOWS_NOTHING,
	SHOWS_PADDING,
	SHOWS_NO_PADDING,
};

/* These extents are of one class and one arena, and none of them shows the answer. */
struct open_extents {
	const struct jemalloc *jemalloc;
	unsigned int arena, size_class;
	uint64_t count, bytes;
};

/* From 5.3.1 on, the statistics of a large class begin so. The bytes include no padding. */
struct large_statistics {
	uint64_t allocations, frees, active_bytes;
};

static enum padding_evidence evidence_of(const struct jemalloc *jemalloc,
					 const struct jemalloc_extent *record)
{
	struct address_range pages = extent_pages(jemalloc, record);
	unsigned int size_class = extent_class(jemalloc, record);
	uint64_t size = pages.end - pages.start;

	if (record->address != pages.start || size > jemalloc_class_size(jemalloc, size_class))
		return SHOWS_PADDING;
	if (!jemalloc->has_named_arenas ||
	    size - jemalloc->page_size <= jemalloc_class_size(jemalloc, size_class - 1))
		return SHOWS_NO_PADDING;
	return SHOWS_NOTHING;
}

/* Ends the walk with the evidence of the first large extent that has any. */
static int weigh_extent(void *context, const struct tree_entry *entry)
{
	struct open_extents *open = context;
	const struct jemalloc *jemalloc = open->jemalloc;
	struct jemalloc_extent record;
	unsigned int arena, size_class;

	if (entry->is_slab || !extent_read_record(jemalloc, entry, &record) ||
	    record.bits & SLAB_BIT || !extent_is_in_use(jemalloc, &record))
		return SHOWS_NOTHING;
	arena = record.bits & ARENA_MASK;
	size_class = extent_class(jemalloc, &record);
	if (size_class < jemalloc->class_count)
		return SHOWS_NOTHING;
	if (!open->count || (arena == open->arena && size_class == open->size_class)) {
		open->arena = arena;
		open->size_class = size_class;
		open->count++;
		open->bytes += record.size & -jemalloc->page_size;
	}
	return (int)evidence_of(jemalloc, &record);
}

/* No other class can have that many blocks with either total, so the row needs no known place. */
static enum padding_evidence ask_arena(struct jemalloc *jemalloc,
				       const struct jemalloc_arena *arena,
				       const struct open_extents *open)
{
	struct word_search search;
	struct large_statistics row;

	word_search_start(&search, jemalloc, arena->start, arena->base_field);
	while (word_search_next(&search)) {
		if (!memory_image_read(jemalloc->image, search.address, &row, sizeof(row)) ||
		    row.allocations - row.frees != open->count)
			continue;
		if (row.active_bytes == open->bytes)
			return SHOWS_NO_PADDING;
		if (row.active_bytes == open->bytes - open->count * jemalloc->page_size)
			return SHOWS_PADDING;
	}
	return SHOWS_NOTHING;
}

void jemalloc_find_padding(struct jemalloc *jemalloc)
{
	struct open_extents open = { jemalloc };
	int evidence = jemalloc_walk_tree(jemalloc, weigh_extent, &open);

	if (!open.count)
		return;
	for (size_t i = 0; evidence == SHOWS_NOTHING && i < jemalloc->arena_count; i++) {
		if (jemalloc->arenas[i].index == open.arena)
			evidence = (int)ask_arena(jemalloc, &jemalloc->arenas[i], &open);
	}
	if (evidence == SHOWS_PADDING)
		jemalloc->large_padding = jemalloc->page_size;
	if (evidence == SHOWS_NOTHING)
		heap_map_doubt(
			jemalloc->map,
			"neither the extents nor the statistics of jemalloc show whether it "
			"pads large blocks, so each may be a page smaller than it is counted");
}
