// SPDX-License-Identifier: GPL-2.0
/* What a census of a live process and one of a core file have in common. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "census_internal.h"
#include "scan/finders/finders.h"
#include "scan/image/image_window.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define MAX_WARNING 1024
/* The smallest block of any allocator has this size. */
#define MIN_BLOCK_SIZE 8
/* Blocks that were never written to lie outside the image, and there is room for this many. */
#define UNWRITTEN_BLOCKS (64 * MIB)

const struct origin census_origin = {
	.tool = "census",
	.traits =
		ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_SCANS | ORIGIN_VERDICTS | ORIGIN_HOLDER_PATHS,
	.spaces = 1U << SPACE_HEAP,
};

int census_work_open(struct census_work *work, const struct census_options *options)
{
	*work = (struct census_work){ .options = options };
	return file_cache_init(&work->files, options->debug_dirs->items,
			       options->debug_dirs->count);
}

void census_work_close(struct census_work *work)
{
	profile_free(work->profile);
	hashmap_clear(&work->row_numbers, NULL);
	heap_map_release(&work->suspects);
	process_heap_release(&work->heap);
	text_set_release(&work->texts);
	file_cache_release(&work->files);
}

int census_find_blocks(struct census_work *work)
{
	struct process_heap *heap = &work->heap;
	uint64_t most = memory_image_size(&heap->image) / MIN_BLOCK_SIZE + UNWRITTEN_BLOCKS;
	uint64_t began = clock_now(), room = work->block_memory / CENSUS_BYTES_PER_BLOCK;
	int err = heap_map_reset(&heap->map, MIN(MIN(room, most), EDGE_INDEX));

	heap->doubt = NULL;
	/* A fork ends all other threads, and their blocks and caches are no leak of the child's. */
	heap->keeps_ended_threads = heap->image.is_fork;
	if (!err)
		err = process_heap_find(heap, &(struct block_finder){ allocator_find_blocks });
	log_printf(work->options->details, "found %" PRIu64 " blocks in %s",
		   heap->map.totals.blocks, units_time(clock_now() - began).text);
	return err;
}

int census_lacks(struct census_work *work, enum missing_reason reason, const char *format, ...)
{
	char text[MAX_WARNING];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return profile_add_missing(work->profile, reason, text);
}

int census_note_doubts(struct census_work *work)
{
	const struct heap_map *map = &work->heap.map;
	uint64_t needed = map->totals.blocks * (CENSUS_BYTES_PER_BLOCK + 1) + IMAGE_WINDOW_MEMORY;

	if (map->doubt[0])
		return census_lacks(
			work, MISSING_RECORDS,
			"nothing can be called lost, since %s\n"
			"  \"perf-prof heap -p PID --scan\" judges the blocks that are allocated from now on",
			map->doubt);
	if (heap_map_is_sample(map))
		return census_lacks(
			work, MISSING_ROOM,
			"there is too little memory to follow the pointers of %" PRIu64 " blocks\n"
			"  that takes %s: raise --max-memory, or take a core file to a larger machine",
			map->totals.blocks, units_size((int64_t)needed).text);
	return 0;
}

int census_work_finish(struct census_work *work, const char *program, uint64_t wall_time,
		       struct profile **profile)
{
	struct origin *origin = &work->profile->origin;

	origin->target = stack_table_string(work->options->stacks, program, strlen(program));
	if (!origin->target)
		return -ENOMEM;
	/* A census is of one moment, and knows no other clock than that of the wall. */
	origin->wall_offset = (int64_t)wall_time;
	work->profile->program = origin->target;
	*profile = work->profile;
	work->profile = NULL;
	return 0;
}
