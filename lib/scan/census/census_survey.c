// SPDX-License-Identifier: GPL-2.0
/* The first step of a census: labels every block, and finds the shortest path to it. */
#include <stdlib.h>

#include "census_internal.h"
#include "scan/finders/block_labels.h"
#include "scan/finders/guessed_blocks.h"
#include "scan/process/named_roots.h"
#include "scan/process/stale_pointers.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

/* The members of a global up to this size are roots of their own. A larger one is a table. */
#define MAX_STRUCT_SIZE (64 * KIB)
/* Globals with no symbol are taken for one table while their pointers are no further apart. */
#define MAX_TABLE_GAP 512
/* The blocks themselves, their index and the search's queue take this much for each. */
#define BYTES_BESIDE_GRAPH 40

struct survey {
	struct census_work *work;
	struct heap_map *map;
	struct memory_image *image;
	struct named_roots roots;
	struct holders *holders;
	/* This is the last pointer that was found among globals with no symbol. */
	struct {
		uint64_t address;
		uint32_t group;
		const char *name;
	} unnamed;
};

/* A stripped program's table shows as a row of pointers to blocks of one kind. */
static const char *name_unnamed(struct survey *survey, uint64_t address)
{
	struct memory memory = memory_image_memory(survey->image);
	const struct block *block = NULL;
	uint64_t pointer;

	if (memory_word(&memory, address, &pointer))
		block = heap_map_block_before(survey->map, pointer);
	if (!block || !survey->unnamed.name || block->group != survey->unnamed.group ||
	    address - survey->unnamed.address > MAX_TABLE_GAP)
		survey->unnamed.name = named_roots_member(&survey->roots, address);
	survey->unnamed.address = address;
	survey->unnamed.group = block ? block->group : UINT32_MAX;
	return survey->unnamed.name;
}

static const char *name_global(void *context, uint64_t address, uint64_t *end)
{
	struct survey *survey = context;
	const struct process_file *in = process_files_at(&survey->image->files, address);
	const char *whole = named_roots_global(&survey->roots, address, end), *part;
	const struct data_symbol *symbol;
	uint64_t ignored;

	if (!whole || in->file->role != FILE_OF_USER)
		return whole;
	symbol = data_symbols_at(loaded_file_symbols(in->file), address - in->bias, &ignored);
	if (symbol && symbol->end - symbol->start > MAX_STRUCT_SIZE)
		return whole;
	*end = address + 1;
	part = symbol ? named_roots_member(&survey->roots, address) : name_unnamed(survey, address);
	return part ? part : whole;
}

static uint64_t weigh(void *context, const struct block *block)
{
	const struct survey *survey = context;

	return memory_image_written(survey->image, block_range(block));
}

/* The memory that no allocator accounts for becomes blocks too, so that paths can lead through it.
 */
static int complete_blocks(struct survey *survey)
{
	struct range_list known = { 0 };
	int err = named_roots_list(&survey->roots, &known);

	if (!err)
		err = range_list_append(&known, &survey->map->heaps);
	if (!err)
		err = range_list_append(&known, &survey->map->records);
	range_list_merge(&known);
	if (!err)
		err = guessed_blocks_add(survey->map, survey->image, &known);
	range_list_release(&known);
	return err;
}

static void follow_other_roots(struct survey *survey)
{
	const struct memory_image *image = survey->image;
	const struct heap_map *map = survey->map;

	/* What no pointer leads to in an unknown allocator's heap is most likely free. */
	for (size_t i = 0; !map->has_other_allocator && i < map->block_count; i++) {
		if (map->blocks[i].is_guess && map->blocks[i].wants_holder)
			holders_add_block(survey->holders, &map->blocks[i], OTHER_MAPPINGS_HOLDER);
	}
	for (size_t i = 0; holders_search(survey->holders) && i < image->region_count; i++) {
		const struct region *region = &image->regions[i];

		if (region->traits & REGION_SHARED)
			holders_add_root(survey->holders, region->start, region->end,
					 "shared memory");
	}
}

static int find_holders(struct survey *survey)
{
	struct census_work *work = survey->work;
	struct heap_map *map = survey->map;
	uint64_t beside_graph = map->block_count * BYTES_BESIDE_GRAPH;
	struct holder_target target = {
		.memory = memory_image_memory(survey->image),
		.groups = &map->groups,
		.name_global = name_global,
		.weigh = weigh,
		.context = survey,
		.wants_lost_blocks = true,
		.folds_cycles = true,
	};
	struct graph_options options = {
		.max_memory = work->block_memory - MIN(beside_graph, work->block_memory),
		.stride = sizeof(uint64_t),
	};
	int err;

	survey->holders = holders_new(map->blocks, map->block_count, &target);
	if (!survey->holders)
		return -ENOMEM;
	holders_build_graph(survey->holders, &work->heap.graph, &options);
	if (named_roots_search(&survey->roots, survey->holders))
		follow_other_roots(survey);
	err = census_add_paths(work, survey->holders, map, VERDICT_RETAINED);
	holders_free(survey->holders);
	block_graph_release(&work->heap.graph);
	return err;
}

/* With an unknown allocator, the pieces that pointers lead to are the best guess at its blocks. */
static void account_for_guesses(const struct heap_map *map, struct census_account *account)
{
	for (size_t i = 0; i < map->block_count; i++) {
		const struct block *block = &map->blocks[i];

		if (!block->is_guess || block->wants_holder)
			continue;
		account->blocks++;
		account->bytes += (int64_t)block->size;
		account->parts[CENSUS_IN_USE] += (int64_t)block->size;
		account->parts[CENSUS_OTHER] -= (int64_t)block->size;
	}
}

/* The suspects take over the map's blocks and groups. */
static void keep_suspects(struct census_work *work)
{
	struct heap_map *map = &work->heap.map, *suspects = &work->suspects;
	size_t count = 0;

	for (size_t i = 0; i < map->block_count; i++) {
		if (map->blocks[i].wants_holder && !map->blocks[i].is_guess)
			map->blocks[count++] = map->blocks[i];
	}
	suspects->blocks = reallocarray(map->blocks, count + 1, sizeof(*map->blocks));
	if (!suspects->blocks)
		suspects->blocks = map->blocks;
	suspects->block_count = suspects->block_capacity = count;
	suspects->groups = map->groups;
	map->blocks = NULL;
	map->block_count = map->block_capacity = 0;
	map->groups = (struct block_groups){ 0 };
}

/* Pointers cannot be followed through a sample of the blocks, but it still tells their types. */
static int add_sampled_types(struct survey *survey)
{
	const struct heap_map *map = survey->map;
	struct tally *tallies = calloc(map->groups.count + 1, sizeof(*tallies));
	int err;

	if (!tallies)
		return -ENOMEM;
	for (const struct block *block = map->blocks; block < map->blocks + map->block_count;
	     block++) {
		int64_t count = (int64_t)heap_map_stands_for(map, block);

		tally_add(&tallies[block->group],
			  (struct tally){ count * (int64_t)weigh(survey, block), count });
	}
	err = census_add_groups(survey->work, &map->groups, tallies, UNKNOWN_HOLDER, 0);
	free(tallies);
	return err;
}

static int start_profile(struct census_work *work)
{
	heap_map_release(&work->suspects);
	hashmap_clear(&work->row_numbers, NULL);
	profile_free(work->profile);
	work->profile = profile_new(&census_origin);
	return work->profile ? census_account_fill(work) : -ENOMEM;
}

static int survey_blocks(struct survey *survey)
{
	struct census_work *work = survey->work;
	uint64_t began = clock_now(), labelled;
	int err = stale_pointers_blank(&work->heap, STALE_BY_STACK_POINTERS);

	roots_blank_records(&work->heap);
	if (!err)
		err = complete_blocks(survey);
	if (!err)
		err = block_labels_assign(survey->map, survey->image, &work->texts);
	labelled = clock_now();
	if (!err)
		err = find_holders(survey);
	if (err)
		return err;
	if (survey->map->has_other_allocator)
		account_for_guesses(survey->map, &work->profile->census);
	keep_suspects(work);
	log_printf(work->options->details,
		   "labelled them in %s, and found the holders of all but %zu in %s",
		   units_time(labelled - began).text, work->suspects.block_count,
		   units_time(clock_now() - labelled).text);
	return 0;
}

int census_survey(struct census_work *work)
{
	struct survey survey = {
		.work = work,
		.map = &work->heap.map,
		.image = &work->heap.image,
		.roots = { &work->heap.image, &work->texts },
	};
	int err = start_profile(work);

	if (err)
		return err;
	if (!heap_map_is_sample(survey.map)) {
		err = survey_blocks(&survey);
	} else {
		err = block_labels_assign(survey.map, survey.image, &work->texts);
		if (!err)
			err = add_sampled_types(&survey);
	}
	return work->texts.out_of_memory ? -ENOMEM : err;
}
