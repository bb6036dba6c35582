// SPDX-License-Identifier: GPL-2.0
/*
 * Memory that is in no block is a root. The exceptions are places where stale pointers collect and
 * would hide leaks: free memory, the allocators' own records, and what threads leave.
 * An allocator's finder tells which memory is free, and failing that the trace does.
 * Each exception is made only where there is evidence for it, since an extra root hides a leak but
 * a missing one reports a false leak.
 */
#include "process_roots.h"

#include <stdlib.h>
#include <unistd.h>

#include "block_bounds.h"
#include "mimalloc_pages.h"
#include "scan/image/loaded_allocators.h"
#include "stale_pointers.h"
#include "thread_stacks.h"
#include "util/array.h"
#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
/* Every release of mimalloc has the whole of such an aligned span, if a small block is in it. */
#define MIMALLOC_SPAN (4 * MIB)

/* A region, or a part of one, and the blocks that start in it. */
struct region_blocks {
	struct region region;
	struct block *blocks;
	size_t count;
	/* An allocator's finder has said that it cuts blocks from this. */
	bool is_listed;
};

struct root_scan {
	struct process_heap *heap;
	struct memory_image *image;
	struct memory memory;
	struct marker *marker;
	const struct freed_map *freed_map;
	struct word_set *root_words;
	struct region_blocks *areas;
	size_t area_count;
	bool has_mimalloc;
	const struct process_files *files;
	/* The range of the file that a block has last pointed into. */
	struct address_range last_file;
	uint64_t page;
};

static void add_range(struct root_scan *scan, uint64_t start, uint64_t end)
{
	struct extent extent;

	while (memory_next(&scan->memory, &start, end, &extent)) {
		marker_add_bytes(scan->marker, extent.bytes, extent.end - extent.start + WORD - 1);
		word_set_change(scan->root_words,
				(struct address_range){ extent.start, extent.end }, true);
		scan->heap->root_size += extent.end - extent.start;
	}
}

static void add_unless_freed(struct root_scan *scan, uint64_t start, uint64_t end)
{
	struct extent extent;

	while (memory_next(&scan->memory, &start, end, &extent)) {
		for (uint64_t at = extent.start, until; at < extent.end; at = until) {
			if (!freed_map_covers(scan->freed_map, at, extent.end, &until))
				add_range(scan, at, until);
		}
	}
}

/* How much aligned memory around a live block is surely the allocator's. */
static uint64_t owned_span(const struct root_scan *scan, const struct region_blocks *area,
			   size_t index)
{
	if (scan->has_mimalloc && area->region.traits & REGION_UNRESERVED && index < area->count &&
	    area->blocks[index].size < MIMALLOC_SPAN / 8)
		return MIMALLOC_SPAN;
	return scan->page;
}

static void add_disputed(struct root_scan *scan, uint64_t start, uint64_t end)
{
	const struct range_list *list = &scan->heap->disputed;

	for (size_t i = range_list_after(list, start);
	     i < list->count && list->ranges[i].start < end; i++)
		add_range(scan, MAX(start, list->ranges[i].start), MIN(end, list->ranges[i].end));
}

/*
 * Adds memory between blocks. `next` is the index of the block after it, which may not exist.
 *
 * What an allocator has unmapped may have been mapped again by anyone, and the kernel joins such
 * neighbours into one region. So memory counts as freed only where it is surely the allocator's.
 */
static void add_gap(struct root_scan *scan, const struct region_blocks *area, uint64_t start,
		    uint64_t end, size_t next)
{
	uint64_t head, tail;

	if (start >= end)
		return;
	if (area->is_listed && scan->heap->knows_free_memory) {
		add_disputed(scan, start, end);
	} else if (area->is_listed || area->region.traits & REGION_BREAK) {
		add_unless_freed(scan, start, end);
	} else if (!area->count) {
		add_range(scan, start, end);
	} else {
		uint64_t before = owned_span(scan, area, next - 1),
			 after = owned_span(scan, area, next);

		head = MIN(roundup(start, before), end);
		tail = MAX(end - end % after, head);
		add_unless_freed(scan, start, head);
		add_range(scan, head, tail);
		add_unless_freed(scan, tail, end);
	}
}

/* `from` is where the last block ended, which may be in this region. So is the result. */
static uint64_t add_region(struct root_scan *scan, const struct region_blocks *area, uint64_t from)
{
	from = MAX(from, area->region.start);
	for (size_t i = 0; i < area->count; i++) {
		const struct block *block = &area->blocks[i];

		add_gap(scan, area, from, block->address, i);
		from = block->address + block->size;
	}
	add_gap(scan, area, from, area->region.end, area->count);
	return from;
}

/* The kernel joins a heap with the mappings beside it, so each heap is cut out. */
static struct region_blocks first_area(const struct range_list *heaps, struct region region)
{
	size_t next = range_list_after(heaps, region.start);
	bool is_listed = next < heaps->count && heaps->ranges[next].start <= region.start;

	if (is_listed)
		region.end = MIN(region.end, heaps->ranges[next].end);
	else if (next < heaps->count)
		region.end = MIN(region.end, heaps->ranges[next].start);
	return (struct region_blocks){ region, .is_listed = is_listed };
}

static int find_areas(struct root_scan *scan)
{
	size_t capacity = 0;

	for (size_t i = 0; i < scan->image->region_count; i++) {
		for (struct region rest = scan->image->regions[i]; rest.start < rest.end;) {
			struct region_blocks *area =
				ARRAY_APPEND(scan->areas, scan->area_count, capacity);

			if (!area)
				return -ENOMEM;
			*area = first_area(&scan->heap->map.heaps, rest);
			rest.start = area->region.end;
		}
	}
	return 0;
}

/* A block that is not mapped cannot be live, so it is not judged. */
static void sort_blocks(struct root_scan *scan, const struct process_heap *heap)
{
	struct block *block = heap->map.blocks, *end = block + heap->map.block_count;

	for (size_t i = 0; i < scan->area_count; i++) {
		struct region_blocks *area = &scan->areas[i];

		for (; block < end && block->address < area->region.start; block++)
			block->reachability = REACHABLE;
		area->blocks = block;
		for (; block < end && block->address < area->region.end; block++)
			area->count++;
	}
	for (; block < end; block++)
		block->reachability = REACHABLE;
}

/* Tells whether an area is a heap of glibc's kind, which its finder has not recognised. */
static bool has_unknown_chunks(const struct root_scan *scan, const struct region_blocks *area)
{
	size_t chunks = 0;

	if (!(area->region.traits & REGION_BREAK))
		return false;
	for (size_t i = 0; i < area->count; i++) {
		if (block_has_chunk_header(scan->image, &area->blocks[i]))
			chunks++;
		else if (area->blocks[i].reachability != REACHABLE)
			return false;
	}
	return chunks && process_files_libc_global(scan->files, "_rtld_global");
}

/* This is for the blocks that no finder has listed. */
static void inspect_other_allocators(struct root_scan *scan)
{
	bool has_other_blocks = false;

	for (const struct region_blocks *area = scan->areas; area < scan->areas + scan->area_count;
	     area++) {
		if (area->is_listed || !area->count)
			continue;
		has_other_blocks = true;
		if (has_unknown_chunks(scan, area))
			scan->heap->doubt =
				"its glibc has arenas that we cannot confirm, whose bins may hide leaks\n"
				"  use glibc 2.28 to 2.43";
	}
	scan->has_mimalloc = has_other_blocks && allocator_is_loaded(scan->files, "mimalloc");
	if (scan->has_mimalloc)
		mimalloc_pages_blank(scan->heap, scan->marker);
}

static bool has_ends_for_program(const struct heap_map *map)
{
	for (size_t i = 0; i < map->block_count; i++) {
		if (map->blocks[i].end_rule == END_COUNTS_IN_PROGRAM)
			return true;
	}
	return false;
}

/* They have been searched once, as memory that might be the allocator's. */
static void add_roots_of_program(struct root_scan *scan)
{
	const struct memory_image *image = scan->image;

	for (size_t i = 0; i < scan->files->count; i++) {
		struct address_range globals = process_file_globals(&scan->files->files[i]);

		if (scan->files->files[i].file->role == FILE_OF_USER)
			marker_add_range(scan->marker, globals.start, globals.end);
	}
	for (size_t i = 0; i < image->thread_count; i++) {
		const struct thread_regs *thread = &image->threads[i].regs;
		struct address_range stack = thread_stack_find(scan->image, scan->files, thread);
		struct address_range locals =
			process_files_thread_locals(scan->files, thread->thread_pointer);

		marker_add_range(scan->marker, stack.start, stack.end);
		marker_add_range(scan->marker, locals.start, locals.end);
	}
}

/* The words that the kernel holds for the process count as registers too. */
static void add_registers(const struct memory_image *image, struct marker *marker)
{
	for (size_t i = 0; i < image->thread_count; i++)
		marker_add_bytes(marker, image->threads[i].regs.bytes, image->threads[i].regs.size);
	marker_add_bytes(marker, image->words, image->word_count * sizeof(*image->words));
}

void roots_blank_records(struct process_heap *heap)
{
	const struct range_list *records = &heap->map.records;

	for (size_t i = 0; i < records->count; i++)
		memory_image_blank(&heap->image, records->ranges[i].start, records->ranges[i].end);
}

void roots_add_outside_heaps(const struct process_heap *heap, struct marker *marker)
{
	struct address_range rest = { 0, UINT64_MAX }, gap;

	while (range_list_next_gap(&heap->map.heaps, &rest, &gap))
		marker_add_range(marker, gap.start, gap.end);
	add_registers(&heap->image, marker);
}

static void add_roots(struct root_scan *scan, const struct process_heap *heap)
{
	uint64_t from = 0;

	marker_suspect_allocator(scan->marker, true);
	for (size_t i = 0; i < scan->area_count; i++)
		from = add_region(scan, &scan->areas[i], from);
	marker_suspect_allocator(scan->marker, false);
	if (has_ends_for_program(&heap->map))
		add_roots_of_program(scan);
	add_registers(&heap->image, scan->marker);
	for (const struct block *block = heap->map.blocks;
	     block < heap->map.blocks + heap->map.block_count; block++) {
		if (block->suppressed)
			marker_add_range(scan->marker, block->address,
					 block->address + block->size);
	}
}

/* What the search for holders may take for an object. A table of virtual functions is none. */
static bool is_untraced(void *context, uint64_t address)
{
	struct root_scan *scan = context;
	const struct process_file *in;

	if (range_holds(scan->last_file, address) ||
	    !word_set_has_address(scan->root_words, address))
		return false;
	in = process_files_at(scan->files, address);
	if (in)
		scan->last_file = (struct address_range){ in->bias + in->file->image.start,
							  in->bias + in->file->image.end };
	return !in;
}

int roots_mark(struct process_heap *heap, uint64_t max_graph_memory)
{
	struct root_scan scan = {
		.heap = heap,
		.image = &heap->image,
		.memory = memory_image_memory(&heap->image),
		.freed_map = &heap->freed_map,
		.root_words = &heap->root_words,
		.files = &heap->image.files,
		.page = (uint64_t)getpagesize(),
	};
	int err;

	block_graph_release(&heap->graph);
	heap->doubt = NULL;
	heap->root_size = 0;
	err = find_areas(&scan);
	if (!err)
		err = word_set_init(&heap->root_words, &heap->image);
	if (!err) {
		sort_blocks(&scan, heap);
		scan.marker = marker_new(heap->map.blocks, heap->map.block_count, &scan.memory, 1);
		err = scan.marker ? stale_pointers_blank(heap, STALE_BY_ALL_CONTEXTS) : -ENOMEM;
	}
	if (!err) {
		inspect_other_allocators(&scan);
		add_roots(&scan, heap);
		marker_build_graph(
			scan.marker, &heap->graph,
			&(struct graph_options){ max_graph_memory, 1, is_untraced, &scan });
		marker_finish(scan.marker);
	}
	marker_free(scan.marker);
	free(scan.areas);
	return err;
}

/* The marker gets only the lost blocks, so it reads no other block a second time. */
int roots_mark_suppressed(struct process_heap *heap)
{
	struct memory memory = memory_image_memory(&heap->image);
	struct block *lost, *end = heap->map.blocks + heap->map.block_count;
	struct marker *marker = NULL;
	size_t count = 0;

	for (const struct block *block = heap->map.blocks; block < end; block++)
		count += block->reachability != REACHABLE;
	lost = calloc(count + 1, sizeof(*lost));
	if (!lost)
		return -ENOMEM;
	count = 0;
	for (const struct block *block = heap->map.blocks; block < end; block++) {
		if (block->reachability != REACHABLE)
			lost[count++] = *block;
	}
	marker = marker_new(lost, count, &memory, 1);
	if (!marker) {
		free(lost);
		return -ENOMEM;
	}
	for (size_t i = 0; i < count; i++) {
		if (lost[i].suppressed)
			marker_add_range(marker, lost[i].address, lost[i].address + lost[i].size);
	}
	marker_propagate(marker);
	count = 0;
	for (struct block *block = heap->map.blocks; block < end; block++) {
		if (block->reachability != REACHABLE)
			block->reachability = lost[count++].reachability;
	}
	marker_free(marker);
	free(lost);
	return 0;
}

void process_heap_release(struct process_heap *heap)
{
	memory_image_release(&heap->image);
	freed_map_clear(&heap->freed_map);
	word_set_release(&heap->root_words);
	block_graph_release(&heap->graph);
	heap_map_release(&heap->map);
	heap_map_release(&heap->listed);
	range_list_release(&heap->disputed);
	text_set_release(&heap->labels);
}
