/*
 * The second step of a census. A suspect is lost if it is still in use, and no pointer leads to it
 * from anywhere but other lost blocks: neither an unaligned one, nor one from a block that has been
 * allocated since. In a live process this step has an image of its own, so two looks must agree.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "census_internal.h"
#include "scan/process/stale_pointers.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
/* A thread that is inside the allocator holds no more blocks than a thread cache takes at once. */
#define MAX_IN_TRANSIT 200
/* An object that only an epoll set points to has its descriptor this near to its start. */
#define DESCRIPTOR_PLACES 64
#define FIRST_OWN_DESCRIPTOR 3
#define MAX_DESCRIPTORS (1 << 20)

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
			tally_add(&tallies[block->group], (struct tally){ (int64_t)block->size, 1 });
	}
	err = census_add_groups(work, &suspects->groups, tallies, UNKNOWN_HOLDER, verdicts);
	free(tallies);
	return err;
}

int census_leave_unconfirmed(struct census_work *work)
{
	return add_without_holder(work, NULL, 0);
}

/* Drops the suspects that have been freed, and marks the others among the blocks that are in use. */
static void match_suspects(struct heap_map *suspects, struct heap_map *map)
{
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
		suspects->blocks[count++] = *suspect;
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
		if (block->address - range.end > WORD || (block > map->blocks && block[-1].was_lost)) {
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

	if (!marker)
		return -ENOMEM;
	roots_add_outside_heaps(heap, marker);
	add_blocks_as_roots(marker, &heap->map);
	heap_map_release(&heap->map);
	marker_build_graph(marker, &heap->graph, &options);
	marker_finish(marker);
	marker_free(marker);
	return 0;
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

/* Tells whether one place in each head of a group has a number that could be its own descriptor. */
static bool may_have_descriptors(struct census_work *work, uint32_t group, unsigned char *seen)
{
	const struct heap_map *suspects = &work->suspects;

	for (size_t place = 0; place < DESCRIPTOR_PLACES; place++) {
		size_t i = 0;

		memset(seen, 0, MAX_DESCRIPTORS / CHAR_BIT);
		for (uint32_t number; i < suspects->block_count; i++) {
			const struct block *block = &suspects->blocks[i];

			if (block->group != group || block->reachability != DIRECTLY_LOST)
				continue;
			if ((place + 1) * sizeof(number) > block->size ||
			    !memory_image_read(&work->heap.image,
					       block->address + place * sizeof(number), &number,
					       sizeof(number)) ||
			    number < FIRST_OWN_DESCRIPTOR || number >= MAX_DESCRIPTORS ||
			    isset(seen, number))
				break;
			setbit(seen, number);
		}
		if (i == suspects->block_count)
			return true;
	}
	return false;
}

static enum excuse find_excuse(struct census_work *work, uint32_t group, int64_t heads,
			       unsigned char *scratch)
{
	if (work->may_be_in_transit && heads <= MAX_IN_TRANSIT)
		return EXCUSE_IN_TRANSIT;
	if (work->lacks_epoll_data && may_have_descriptors(work, group, scratch))
		return EXCUSE_EPOLL;
	return EXCUSE_NONE;
}

/* Gives the rows under a group of heads their evidence. */
static int describe_heads(struct census_work *work, size_t first_row, uint32_t group,
			  struct tally heads, unsigned char *scratch)
{
	struct block_group path[] = { work->suspects.groups.groups[group],
				      { .label = LOST_HOLDER } };
	enum excuse excuse = find_excuse(work, group, heads.objects, scratch);
	const struct row *head_row = census_row(work, path, ARRAY_SIZE(path), VERDICT_UNREACHABLE);

	if (!head_row)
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
	unsigned char *scratch = malloc(MAX_DESCRIPTORS / CHAR_BIT);
	int err = heads && scratch ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < suspects->block_count; i++) {
		const struct block *block = &suspects->blocks[i];

		if (block->reachability == DIRECTLY_LOST)
			tally_add(&heads[block->group], (struct tally){ (int64_t)block->size, 1 });
	}
	for (uint32_t group = 0; !err && group < suspects->groups.count; group++) {
		if (heads[group].objects)
			err = describe_heads(work, first_row, group, heads[group], scratch);
	}
	free(scratch);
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
	match_suspects(&work->suspects, &heap->map);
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
