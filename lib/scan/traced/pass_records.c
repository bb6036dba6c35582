// SPDX-License-Identifier: GPL-2.0
/* A doubt never stops a scan: the leaks that it finds are real, but others may be hidden. */
#include "pass_records.h"

#include <inttypes.h>

#include "analysis/suppress.h"
#include "scan/process/listed_blocks.h"
#include "util/units.h"

static int list_blocks(void *data)
{
	struct scan_pass *pass = data;

	return listed_blocks_find(&pass->heap, pass->spare_memory);
}

int pass_records_read(struct scan_pass *pass)
{
	return process_pause_run_job(pass, list_blocks, pass);
}

bool pass_records_may_be_changing(const struct scan_pass *pass)
{
	const struct process_heap *heap = &pass->heap;

	return heap->listed.doubt[0] && heap->listed.heaps.count &&
	       memory_image_has_busy_thread(&heap->image);
}

/*
 * Without the finders' word, memory counts as free only if the trace has seen it freed. That is
 * nearly as good where the trace is as old as the process, and the records are merely changing.
 */
static void weigh_records(const struct scan_pass *pass, struct error *doubt)
{
	const struct heap_map *listed = &pass->heap.listed;

	doubt->text[0] = '\0';
	if (pass->inspector->launched && pass->is_trace_whole && pass_records_may_be_changing(pass))
		return;
	if (listed->doubt[0])
		error_write(
			doubt, false,
			"its %s has a layout that we cannot confirm, whose records may hide leaks\n"
			"  %s\n"
			"  scan again; we can read glibc 2.28 to 2.43, and jemalloc 5.2 to 5.3",
			listed->allocator, listed->doubt);
	else if (heap_map_is_sample(listed))
		error_write(
			doubt, false,
			"there is too little memory to list its %" PRIu64
			" blocks, so free memory may hide leaks\n"
			"  raise --max-memory by %s",
			listed->totals.blocks,
			units_size((int64_t)(listed->totals.blocks * LISTED_BYTES_PER_BLOCK)).text);
}

/*
 * A block with no stack cannot be suppressed, so it is a root wherever the user may have meant it.
 * That includes what a child has inherited, and what has been allocated unseen.
 */
static bool may_lose_untraced(const struct scan_pass *pass)
{
	const struct suppressions *suppressions = pass->inspector->base.suppressions;

	return !pass->inspector->launched && pass->is_trace_whole &&
	       !(suppressions && (suppressions->count || suppressions->entry_count));
}

int pass_records_apply(struct scan_pass *pass, struct error *doubt)
{
	pass->heap.has_older_blocks = !pass->inspector->launched;
	pass->heap.may_lose_untraced = may_lose_untraced(pass);
	weigh_records(pass, doubt);
	return listed_blocks_join(&pass->heap);
}
