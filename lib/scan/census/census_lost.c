// SPDX-License-Identifier: GPL-2.0
/*
 * The second step of a census. A suspect is lost if it is still in use, and no pointer leads to it
 * from anywhere but other lost blocks: neither an unaligned one, nor one from a block that has been
 * allocated since. In a live process this step has an image of its own, so two looks must agree.
 */
#include <stdlib.h>

#include "census_internal.h"
#include "scan/process/stale_pointers.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)

static int add_without_holder(struct census_work *work, bool (*is_wanted)(const struct block *),
			      uint32_t verdicts)
{
	const struct heap_map *suspects = &work->suspects;
	struct tally *tallies = calloc(suspects->groups.count + 1, sizeof(*tallies));
	int err;

	if (!tallies)
		return -ENOMEM;
	for (size_t i = 0; i < suspects->block_count; i++) {
		const struct block *block = &suspects->blocks[i];

		if (!is_wanted || is_wanted(block))
			tally_add(&tallies[block->group],
				  (struct tally){ (int64_t)block->size, 1 });
	}
	err = census_add_groups(work, &suspects->groups, tallies, UNKNOWN_HOLDER, verdicts);
	free(tallies);
	return err;
}

int census_leave_unconfirmed(struct census_work *work)
{
	return add_without_holder(work, NULL, 0);
}

/*
 * A pointer just past a block keeps it if no other block starts there. "new T[0]" allocates only a
 * count of 0, and returns the address after it, so that keeps it in any case.
 */
static enum end_rule choose_end_rule(struct process_heap *heap, const struct block *block)
{
	const struct block *next = block + 1;
	uint64_t count;

	if (next == heap->map.blocks + heap->map.block_count ||
	    next->address != block_range(block).end)
		return END_COUNTS;
	if (block->size == WORD && memory_image_read(&heap->image, block->address, &count, WORD) &&
	    !count)
		return END_COUNTS;
	return END_NEVER_COUNTS;
}

/* Drops the suspects that have been freed, and marks the others among the blocks that are in use.
 */
static void match_suspects(struct heap_map *suspects, struct process_heap *heap)
{
	const struct heap_map *map = &heap->map;
	struct block *block = map->blocks, *end = block + map->block_count;
	size_t count = 0;

	for (size_t i = 0; i < suspects->block_count; i++) {
		const struct block *suspect = &suspects->blocks[i];

		while (block < end && block->address < suspect->address)
			block++;
		if (block == end || block->address != suspect->address ||
		    block->size != suspect->size)
			continue;
		block->was_lost = true;
		suspects->blocks[count] = *suspect;
		suspects->blocks[count++].end_rule = choose_end_rule(heap, block);
	}
	suspects->block_count = count;
}

/* Neighbours are searched as one range, with the header between them, which is no pointer. */
static void add_blocks_as_roots(struct marker *marker, const struct heap_map *map)
{
	struct address_range range = { 0 };

	for (const struct block *block = map->blocks; block < map->blocks + map->block_count;
	     block++) {
		if (block->was_lost)
			continue;
		if (block->address - range.end > WORD ||
		    (block > map->blocks && block[-1].was_lost)) {
			marker_add_range(marker, range.start, range.end);
			range.start = block->address;
		}
		range.end = block->address + block->size;
	}
	marker_add_range(marker, range.start, range.end);
}

static int mark_suspects(struct census_work *work)
{
	struct process_heap *heap = &work->heap;
	struct heap_map *suspects = &work->suspects;
	struct memory memory = memory_image_memory(&heap->image);
	struct marker *marker = marker_new(suspects->blocks, suspects->block_count, &memory, 1);
	uint64_t taken = suspects->block_count * (sizeof(struct block) + MARKER_BYTES_PER_BLOCK);
	struct graph_options options = {
		.max_memory = work->block_memory - MIN(taken, work->block_memory),
		.stride = 1,
	};
	int err = 0;

	if (!marker)
		return -ENOMEM;
	roots_add_outside_heaps(heap, marker);
	add_blocks_as_roots(marker, &heap->map);
	heap_map_release(&heap->map);
	marker_build_graph(marker, &heap->graph, &options);
	marker_propagate(marker);
	if (!marker_has_reached_all(marker))
		err = shared_files_mark(&heap->image.shared_files, marker);
	marker_finish(marker);
	marker_free(marker);
	return err;
}

static bool is_reachable(const struct block *block)
{
	return block->reachability == REACHABLE;
}

/*
 * A head is a lost block that no other one points to, or else the first block of a cycle. Each
 * becomes a root, and is marked as directly lost.
 */
static void follow_heads(struct holders *holders, struct heap_map *suspects)
{
	struct block *end = suspects->blocks + suspects->block_count;

	for (struct block *block = suspects->blocks; block < end; block++) {
		if (block->reachability == DIRECTLY_LOST)
			holders_add_block(holders, block, LOST_HOLDER);
	}
	for (struct block *block = suspects->blocks; block < end; block++) {
		if (block->wants_holder && holders_search(holders) && block->wants_holder) {
			block->reachability = DIRECTLY_LOST;
			holders_add_block(holders, block, LOST_HOLDER);
		}
	}
}

/* Gives the rows under a group of heads their evidence. */
static int describe_heads(struct census_work *work, size_t first_row, uint32_t group,
			  struct tally heads)
{
	struct block_group path[] = { work->suspects.groups.groups[group],
				      { .label = LOST_HOLDER } };
	enum excuse excuse;
	const struct row *head_row = census_row(work, path, ARRAY_SIZE(path), VERDICT_UNREACHABLE);

	if (!head_row || census_find_excuse(work, group, heads, &excuse))
		return -ENOMEM;
	for (size_t i = first_row; i < work->profile->row_count; i++) {
		struct row *row = &work->profile->rows[i];

		if (row->stack->frames[row->stack->depth - 2] != head_row->stack->frames[0])
			continue;
		row->evidence.excuse = excuse;
		row->evidence.indirect = row->live;
		if (row == head_row)
			tally_subtract(&row->evidence.indirect, heads);
	}
	return 0;
}

static int describe_lost_rows(struct census_work *work, size_t first_row)
{
	const struct heap_map *suspects = &work->suspects;
	struct tally *heads = calloc(suspects->groups.count + 1, sizeof(*heads));
	int err = heads ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < suspects->block_count; i++) {
		const struct block *block = &suspects->blocks[i];

		if (block->reachability == DIRECTLY_LOST)
			tally_add(&heads[block->group], (struct tally){ (int64_t)block->size, 1 });
	}
	for (uint32_t group = 0; !err && group < suspects->groups.count; group++) {
		if (heads[group].objects)
			err = describe_heads(work, first_row, group, heads[group]);
	}
	free(heads);
	return err;
}

static int add_lost_rows(struct census_work *work)
{
	struct heap_map *suspects = &work->suspects;
	struct holder_target target = {
		.memory = memory_image_memory(&work->heap.image),
		.groups = &suspects->groups,
		.graph = &work->heap.graph,
		.wants_lost_blocks = true,
		.folds_cycles = true,
	};
	struct holders *holders = holders_new(suspects->blocks, suspects->block_count, &target);
	size_t first_row = work->profile->row_count;
	int err;

	if (!holders)
		return -ENOMEM;
	follow_heads(holders, suspects);
	err = census_add_paths(work, holders, suspects, VERDICT_UNREACHABLE);
	holders_free(holders);
	return err ? err : describe_lost_rows(work, first_row);
}

int census_confirm(struct census_work *work)
{
	struct process_heap *heap = &work->heap;
	uint64_t began = clock_now();
	int err = stale_pointers_blank(heap, STALE_BY_ALL_CONTEXTS);

	roots_blank_records(heap);
	match_suspects(&work->suspects, heap);
	if (!err)
		err = mark_suspects(work);
	if (!err)
		err = add_without_holder(work, is_reachable, VERDICT_RETAINED);
	if (!err)
		err = add_lost_rows(work);
	block_graph_release(&heap->graph);
	log_printf(work->options->details, "looked for any pointer to those in %s",
		   units_time(clock_now() - began).text);
	return err;
}
