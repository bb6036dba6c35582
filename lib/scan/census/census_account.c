// SPDX-License-Identifier: GPL-2.0
/* Splits the resident memory of a process into parts that add up to it. */
#include <fnmatch.h>
#include <string.h>

#include "census_internal.h"
#include "scan/process/thread_stacks.h"
#include "util/base.h"

static int64_t written_in(const struct memory_image *image, const struct range_list *list)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < list->count; i++)
		sum += memory_image_written(image, list->ranges[i]);
	return (int64_t)sum;
}

/* Adds more ranges to those that are accounted for, and gives the bytes that were new. */
static int claim(const struct memory_image *image, struct range_list *claimed,
		 const struct range_list *more, int64_t *bytes)
{
	int64_t before = written_in(image, claimed);
	int err = range_list_append(claimed, more);

	range_list_merge(claimed);
	*bytes = written_in(image, claimed) - before;
	return err;
}

static int list_regions(const struct memory_image *image, uint32_t trait, struct range_list *list)
{
	int err = 0;

	for (size_t i = 0; !err && i < image->region_count; i++) {
		if (image->regions[i].traits & trait)
			err = range_list_add(list, image->regions[i].start, image->regions[i].end);
	}
	return err;
}

static int list_stacks(struct memory_image *image, struct range_list *stacks)
{
	int err = list_regions(image, REGION_STACK, stacks);

	for (size_t i = 0; !err && i < image->thread_count; i++) {
		struct address_range stack =
			thread_stack_find(image, &image->files, &image->threads[i].regs);

		err = range_list_add(stacks, stack.start, stack.end);
	}
	return err;
}

/* An interpreter keeps everything under a few tables of its own, whatever the script does. */
static bool is_interpreter(const struct process_files *files)
{
	static const char *const programs[] = { "python*", "pypy*",  "perl*", "ruby*", "php*",
						"node",	   "nodejs", "lua*",  "java",  "tclsh*",
						"dotnet",  "beam*",  "R",     "julia" };

	for (size_t i = 0; i < files->count; i++) {
		const char *name = basename(files->files[i].file->module->path);

		for (size_t j = 0; files->files[i].is_program && j < ARRAY_SIZE(programs); j++) {
			if (!fnmatch(programs[j], name, 0))
				return true;
		}
	}
	return false;
}

static int split_memory(struct process_heap *heap, int64_t parts[CENSUS_PARTS])
{
	struct memory_image *image = &heap->image;
	const struct heap_totals *totals = &heap->map.totals;
	struct range_list claimed = { 0 }, stacks = { 0 }, shared = { 0 };
	int64_t records = 0, heaps = 0;
	int err = claim(image, &claimed, &heap->map.records, &records);

	if (!err)
		err = claim(image, &claimed, &heap->map.heaps, &heaps);
	if (!err)
		err = list_stacks(image, &stacks);
	if (!err)
		err = claim(image, &claimed, &stacks, &parts[CENSUS_STACKS]);
	if (!err)
		err = list_regions(image, REGION_SHARED, &shared);
	if (!err)
		err = claim(image, &claimed, &shared, &parts[CENSUS_SHARED]);
	parts[CENSUS_IN_USE] = MIN((int64_t)totals->written, heaps);
	parts[CENSUS_OVERHEAD] = MIN((int64_t)totals->headers, heaps - parts[CENSUS_IN_USE]);
	parts[CENSUS_FREE] = heaps - parts[CENSUS_IN_USE] - parts[CENSUS_OVERHEAD];
	parts[CENSUS_OVERHEAD] += records;
	parts[CENSUS_OTHER] = (int64_t)memory_image_size(image) - written_in(image, &claimed);
	for (size_t i = 0; i < image->region_count; i++)
		parts[CENSUS_FILES] += (int64_t)image->regions[i].from_file;
	range_list_release(&claimed);
	range_list_release(&stacks);
	range_list_release(&shared);
	return err;
}

int census_account_fill(struct census_work *work)
{
	const struct heap_map *map = &work->heap.map;
	struct census_account *account = &work->profile->census;

	account->allocator = map->allocator;
	account->blocks = (int64_t)map->totals.blocks;
	account->bytes = (int64_t)map->totals.bytes;
	account->allocated = (int64_t)map->totals.allocated;
	account->is_estimate = map->doubt[0] || heap_map_is_sample(map);
	account->has_other_allocator = map->has_other_allocator;
	account->is_interpreter = is_interpreter(&work->heap.image.files);
	return split_memory(&work->heap, account->parts);
}
