// SPDX-License-Identifier: GPL-2.0
/*
 * The trace and an allocator may disagree on a block: a thread may be stopped inside the allocator,
 * a free may have gone unseen, or the program may wrap malloc() and hand out a part of a block.
 * Memory that they disagree on is a root.
 */
#include "listed_blocks.h"

#include <stdlib.h>

#include "block_bounds.h"
#include "scan/finders/block_labels.h"
#include "scan/finders/finders.h"
#include "util/base.h"

/* A first list has room for blocks of this size in all written memory, and for a few more. */
#define SMALL_BLOCK 16
#define FEW_BLOCKS 1024

struct block_join {
	struct process_heap *heap;
	struct heap_map *listed;
	struct bounds_search bounds;
	/* This is the first listed block that does not end before the traced one at hand. */
	size_t next;
	/* The blocks before this one have been kept as untraced, or have met a traced block. */
	size_t settled;
	/* The untraced blocks collect at the start of the list. */
	size_t untraced_count;
};

/* The list keeps room behind its end, for all traced blocks to be merged into it. */
static int start_list(struct process_heap *heap, size_t count)
{
	int err = heap_map_reset(&heap->listed, count + heap->map.block_count);

	heap->listed.block_capacity = count;
	return err;
}

static bool lists_traced_blocks(const struct process_heap *heap)
{
	for (size_t i = 0; i < heap->map.block_count; i++) {
		if (!range_list_find(&heap->listed.heaps, heap->map.blocks[i].address))
			return false;
	}
	return true;
}

/* Most processes use only glibc. To look through their files for jemalloc would take the longest.
 */
static int find_some(struct process_heap *heap, size_t count)
{
	int err = start_list(heap, count);

	if (!err && !jemalloc_may_have_started(&heap->image)) {
		err = glibc_find_blocks(NULL, &heap->image, &heap->listed);
		if (err || lists_traced_blocks(heap))
			return err;
		err = start_list(heap, count);
	}
	return err ? err : allocator_read_records(&heap->image, &heap->listed);
}

int listed_blocks_find(struct process_heap *heap, uint64_t max_memory)
{
	size_t traced = heap->map.block_count;
	uint64_t most = MIN(traced + max_memory / LISTED_BYTES_PER_BLOCK, EDGE_INDEX);
	uint64_t likely = traced + memory_image_size(&heap->image) / SMALL_BLOCK + FEW_BLOCKS;
	int err = find_some(heap, MIN(likely, most));

	if (!err && heap_map_is_sample(&heap->listed) && heap->listed.totals.blocks <= most)
		err = find_some(heap, heap->listed.totals.blocks);
	return err;
}

static uint64_t end_of(const struct block *block)
{
	return block->address + MAX(block->size, 1);
}

/* Keeps the listed blocks that end at or before an address, and have met no traced one. */
static void keep_untraced(struct block_join *join, uint64_t address)
{
	const struct process_heap *heap = join->heap;
	struct block *blocks = join->listed->blocks;

	for (; join->next < join->listed->block_count && end_of(&blocks[join->next]) <= address;
	     join->next++) {
		struct block block = blocks[join->next];

		if (join->next < join->settled || !heap->knows_free_memory)
			continue;
		block.reachability = heap->may_lose_untraced ? DIRECTLY_LOST : REACHABLE;
		/* The size that was asked for is unknown, and so is the function that was called.
		 */
		block.end_rule = END_COUNTS;
		blocks[join->untraced_count++] = block;
	}
}

/* Gives up the listed blocks that a traced one overlaps. Their memory is searched as a root. */
static int dispute(struct block_join *join, struct block *traced)
{
	const struct heap_map *listed = join->listed;
	bool is_inside = false;

	for (size_t i = join->next;
	     i < listed->block_count && listed->blocks[i].address < end_of(traced); i++) {
		const struct block *block = &listed->blocks[i];

		is_inside |= block->address <= traced->address && end_of(traced) <= end_of(block);
		if (i >= join->settled &&
		    range_list_add(&join->heap->disputed, block->address, end_of(block)))
			return -ENOMEM;
		join->settled = i + 1;
	}
	if (!is_inside && join->heap->knows_free_memory &&
	    range_list_find(&listed->heaps, traced->address))
		traced->reachability = REACHABLE;
	return 0;
}

static int join_block(struct block_join *join, struct block *traced)
{
	const struct heap_map *map = &join->heap->map;
	const struct block *end = join->listed->blocks + join->listed->block_count, *listed;
	struct block_place place = {
		.next = traced + 1 < map->blocks + map->block_count ? traced[1].address :
								      UINT64_MAX,
	};
	int err = 0;

	keep_untraced(join, traced->address);
	listed = &join->listed->blocks[join->next];
	if (listed < end && listed->address == traced->address && traced->size <= listed->size &&
	    end_of(listed) <= place.next && join->next >= join->settled) {
		place.usable = listed->size;
		if (listed + 1 < end)
			place.next = MIN(place.next, listed[1].address);
		join->settled = join->next + 1;
	} else {
		err = dispute(join, traced);
	}
	return err ? err : block_bounds_set(&join->bounds, traced, place);
}

/* The map takes over the list's array, which has room for both. */
static int add_untraced(struct process_heap *heap)
{
	struct heap_map *map = &heap->map, *listed = &heap->listed;
	struct block *traced = map->blocks;
	int err;

	listed->groups = map->groups;
	err = block_labels_assign(listed, &heap->image, &heap->labels);
	map->groups = listed->groups;
	listed->groups = (struct block_groups){ 0 };
	if (err)
		return err;
	heap->untraced_count = listed->block_count;
	heap_map_merge_blocks(listed, map);
	map->blocks = listed->blocks;
	map->block_count = map->block_capacity = listed->block_count;
	listed->blocks = traced;
	return 0;
}

/* What only looks like an allocator's record is the program's if a traced block lies there. */
static void blank_records(struct process_heap *heap)
{
	struct range_list *records = &heap->map.records;
	size_t count = 0;

	for (size_t i = 0; i < records->count; i++) {
		const struct block *block =
			heap_map_block_before(&heap->map, records->ranges[i].end - 1);

		if (!block || end_of(block) <= records->ranges[i].start)
			records->ranges[count++] = records->ranges[i];
	}
	records->count = count;
	roots_blank_records(heap);
}

int listed_blocks_join(struct process_heap *heap)
{
	struct heap_map *map = &heap->map, *listed = &heap->listed;
	struct block_join join = { heap, listed };
	int err = range_list_append(&map->heaps, &listed->heaps);

	if (!err)
		err = range_list_append(&map->records, &listed->records);
	map->allocator = listed->allocator;
	heap->knows_free_memory = !listed->doubt[0] && !heap_map_is_sample(listed);
	heap->untraced_count = 0;
	range_list_release(&heap->disputed);
	join.bounds = block_bounds_start(heap);
	for (size_t i = 0; !err && i < map->block_count; i++)
		err = join_block(&join, &map->blocks[i]);
	block_bounds_finish(&join.bounds);
	if (!err) {
		keep_untraced(&join, UINT64_MAX);
		listed->block_count = join.untraced_count;
		blank_records(heap);
	}
	if (!err && listed->block_count)
		err = add_untraced(heap);
	heap_map_release(listed);
	return err;
}
