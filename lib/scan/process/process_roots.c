/*
 * Memory that is in no block is a root. The exceptions are places where stale pointers collect and
 * would hide leaks: freed blocks, the allocators' own records, and what threads leave.
 * Each is made only where there is evidence for it, since an extra root hides a leak but a missing
 * one reports a false leak.
 */
#include "process_roots.h"

#include <stdlib.h>
#include <unistd.h>

#include "allocator_records.h"
#include "glibc_arena.h"
#include "size_class.h"
#include "stack.h"
#include "stale_pointers.h"
#include "thread_stacks.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)

/* The word before a block of glibc's is the size of its chunk, and flags. */
#define CHUNK_FLAGS 7
#define CHUNK_MAPPED 2
#define CHUNK_MAX_SLACK 48
#define HEADER_LOOKAHEAD 32 /* blocks */
/* The highest alignment of a type that an empty array is recognised for. */
#define MAX_COOKIE_SIZE 4096
/* A larger block is taken for a buffer, whose end a cursor may point to long after it was lost. */
#define MAX_HEADER_SIZE 512
/* Every release of mimalloc has the whole of such an aligned span, if a small block is in it. */
#define MIMALLOC_SPAN (4 * MIB)

/* A region, or a part of one, and the blocks that start in it. */
struct region_blocks {
	struct region region;
	struct block *blocks;
	size_t count;
	bool is_heap; /* what has been freed in it is still the allocator's */
	bool has_headers; /* glibc's, which give the exact slack of every block */
	bool has_foreign_blocks; /* that are not glibc's */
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
	struct range_list arenas; /* glibc's */
	bool has_foreign_blocks; /* in any area */
	bool has_mimalloc;
	const struct process_files *files;
	/* The range of the file that a block has last pointed into. */
	struct address_range last_file;
	uint64_t page;
	uint32_t traits; /* that any region has */
};

/* Returns the chunk's header, or 0 if the block has none that fits it. */
static uint64_t glibc_header(const struct root_scan *scan, const struct block *block,
			     uint32_t *slack)
{
	uint64_t header, usable;

	if (block->address % (2 * WORD) ||
	    !memory_word(&scan->memory, block->address - WORD, &header))
		return 0;
	usable = (header & ~(uint64_t)CHUNK_FLAGS) - (header & CHUNK_MAPPED ? 2 * WORD : WORD);
	*slack = (uint32_t)(usable - block->size);
	return usable - block->size < CHUNK_MAX_SLACK + (header & CHUNK_MAPPED ? scan->page : 0) ?
		       header :
		       0;
}

/* glibc's bins and free chunks point to chunk headers. */
static void blank_chunk_pointers(struct root_scan *scan, uint64_t start, uint64_t end)
{
	for (uint64_t at = roundup(start, WORD), word; at < end; at += WORD) {
		const struct block *block;

		if (!memory_word(&scan->memory, at, &word) || !word || word % (2 * WORD))
			continue;
		block = marker_block_before(scan->marker, word);
		if (block && (glibc_is_next_chunk(block->address, block->size, word) ||
			      block_ends_at(block, word)))
			memory_image_blank(scan->image, at, at + WORD);
	}
}

/* The allocator makes free chunks that were never blocks, as when it aligns or splits one. */
static void blank_links_after(struct root_scan *scan, const struct block *block, uint64_t next)
{
	uint64_t chunk = block->address + block->size + block->slack - WORD, links[GLIBC_MAX_LINKS];
	size_t count = chunk + 2 * WORD < next && chunk <= block->address + block->size ?
			       glibc_find_links(&scan->memory, chunk, links) :
			       0;

	for (size_t i = 0; i < count; i++)
		memory_image_blank(scan->image, links[i], links[i] + WORD);
}

/* Size classes are up to a quarter apart, and a block may be rounded up to its alignment. */
static uint32_t class_slack(const struct root_scan *scan, const struct block *block)
{
	uint64_t alignment = MIN(block->address & -block->address, scan->page);
	uint64_t usable = MAX(block->size + block->size / 4 + 2 * WORD, alignment);

	/* The agent has asked the allocator. */
	if (block->size_class && size_class_limit(block->size_class) >= block->size)
		usable = size_class_limit(block->size_class);
	return (uint32_t)MIN(usable - block->size, UINT32_MAX);
}

/* A frame with no module and no address is a label, whose name any thread may read. */
static bool is_allocated_by(const struct root_scan *scan, const struct block *block,
			    const char *function)
{
	const struct stack *stack = heap_map_stack(&scan->heap->map, block);
	const struct frame *first = stack && stack->depth ? stack->frames[0] : NULL;

	return first && !first->module && !first->address &&
	       str_equal(frame_function(first), function);
}

/*
 * "new T[0]" allocates only a cookie, as long as T's alignment and with the count at its end, and
 * returns the address after it. Without chunk headers that is often the start of the next block, so
 * it takes more evidence. Only the preload engine can tell new[] from new where an allocator has
 * one function for both. The smallest size class is too mixed for a neighbour to tell anything.
 */
static bool may_be_empty_array(const struct root_scan *scan, const struct region_blocks *area,
			       const struct block *block, bool glibc)
{
	const struct block *next = block + 1 < area->blocks + area->count ? block + 1 : NULL;
	uint64_t end = block->address + block->size, count;

	if (block->size < WORD || block->size > MAX_COOKIE_SIZE || !powerof2(block->size))
		return false;
	if (block->address & (block->size - 1) ||
	    (memory_word(&scan->memory, end - WORD, &count) && count))
		return false;
	if (glibc || is_allocated_by(scan, block, "operator new[]"))
		return true;
	return !(scan->traits & (REGION_PRELOADED | REGION_JEMALLOC)) &&
	       is_allocated_by(scan, block, "operator new") &&
	       (block->size == WORD ||
		!(next && next->address == end && next->group != block->group));
}

/*
 * A library may hand out the address after a header, which is the block's end if nothing follows.
 * In a chunk of glibc's, or in a slot with room to spare, no other block can start there. Otherwise
 * a neighbour can, so the pointer counts only if none is known to, be it live or freed; and the
 * allocator itself points to the next free one.
 */
static enum end_rule choose_end_rule(const struct root_scan *scan, const struct region_blocks *area,
				     const struct block *block, bool glibc)
{
	uint64_t end = block->address + block->size, until;

	if (may_be_empty_array(scan, area, block, glibc))
		return END_COUNTS;
	if (!block->size || block->size > MAX_HEADER_SIZE || block->size % WORD)
		return END_NEVER_COUNTS;
	if (glibc || block->size_class > size_class_of(block->size))
		return END_COUNTS;
	if (scan->heap->has_older_blocks ||
	    (block + 1 < scan->heap->map.blocks + scan->heap->map.block_count &&
	     block[1].address == end))
		return END_NEVER_COUNTS;
	if ((block->size == WORD || block->size % (2 * WORD) == 0) &&
	    freed_map_covers(scan->freed_map, end, end + WORD, &until))
		return END_NEVER_COUNTS;
	return END_COUNTS_IN_PROGRAM;
}

/* That of a later block, for a loop that is at this one. */
static void prefetch_header(const struct root_scan *scan, const struct region_blocks *area,
			    size_t at)
{
	if (at + HEADER_LOOKAHEAD < area->count)
		scan->memory.prefetch(scan->memory.context,
				      area->blocks[at + HEADER_LOOKAHEAD].address - WORD);
}

/* malloc_usable_size() lets a program use more than it asked for. */
static void set_slack(struct root_scan *scan, struct region_blocks *area)
{
	uint64_t any = 0;
	bool glibc = true;

	for (size_t i = 0; glibc && i < area->count; i++) {
		struct block *block = &area->blocks[i];
		uint64_t header = glibc_header(scan, block, &block->slack);

		prefetch_header(scan, area, i);
		glibc = header || block->reachability == REACHABLE;
		any |= header;
	}
	if (glibc && any && !scan->arenas.count) {
		glibc = false;
		if (area->region.traits & REGION_BREAK &&
		    process_files_libc_global(scan->files, "_rtld_global"))
			scan->heap->doubt =
				"its glibc has arenas that we cannot confirm, whose bins may hide leaks\n"
				"  use glibc 2.28 to 2.43";
	}
	area->has_foreign_blocks = !glibc;
	area->has_headers = glibc;
	for (size_t i = 0; i < area->count; i++) {
		struct block *block = &area->blocks[i];
		uint64_t next = i + 1 < area->count ? block[1].address : UINT64_MAX;
		uint64_t end = block->address + block->size;

		prefetch_header(scan, area, i);
		if (!glibc || block->reachability == REACHABLE) {
			block->slack = class_slack(scan, block);
			area->has_headers = false;
		}
		block->slack = (uint32_t)MIN(block->slack, next - end);
		block->end_rule = choose_end_rule(scan, area, block, glibc);
		if (glibc) {
			blank_chunk_pointers(scan, end, end + block->slack);
			blank_links_after(scan, block, next);
		}
	}
}

/*
 * Memory that an allocator has unmapped may have been mapped again by anyone, and the kernel joins
 * such neighbours into one region. So this holds only for heaps that are never given back whole.
 */
static bool is_permanent_heap(const struct region_blocks *area, bool jemalloc_retains)
{
	uint32_t traits = area->region.traits;

	return traits & REGION_BREAK ||
	       (traits & REGION_UNRESERVED && area->has_foreign_blocks && jemalloc_retains);
}

static void add_range(struct root_scan *scan, uint64_t start, uint64_t end)
{
	struct extent extent;

	while (memory_next(&scan->memory, &start, end, &extent)) {
		marker_add_bytes(scan->marker, extent.bytes, extent.end - extent.start + WORD - 1);
		word_set_change(scan->root_words, &extent, true);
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
	if (scan->has_mimalloc && area->has_foreign_blocks &&
	    area->region.traits & REGION_UNRESERVED && index < area->count &&
	    area->blocks[index].size < MIMALLOC_SPAN / 8)
		return MIMALLOC_SPAN;
	return scan->page;
}

/* Memory between blocks. `next` is the index of the block after it, which may not exist. */
static void add_gap(struct root_scan *scan, const struct region_blocks *area, uint64_t start,
		    uint64_t end, size_t next)
{
	uint64_t head, tail;

	if (start >= end)
		return;
	if (area->is_heap) {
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
	/* The rest of a chunk is searched with its block, and a header is no pointer. */
	bool is_chunk = area->has_headers && area->is_heap;

	from = MAX(from, area->region.start);
	for (size_t i = 0; i < area->count; i++) {
		const struct block *block = &area->blocks[i];

		add_gap(scan, area, from, block->address - (is_chunk ? WORD : 0), i);
		from = block->address + block->size + (is_chunk ? block->slack : 0);
	}
	add_gap(scan, area, from, area->region.end, area->count);
	return from;
}

/* The kernel joins a thread's heap with the mappings beside it, so each heap is cut out. */
static struct region_blocks first_area(const struct root_scan *scan, struct region region)
{
	for (uint64_t at = roundup(region.start, GLIBC_HEAP_ALIGNMENT);
	     region.written && at < region.end; at += GLIBC_HEAP_ALIGNMENT) {
		uint64_t end = glibc_find_heap(&scan->memory, &scan->arenas, at);

		if (!end)
			continue;
		region.end = at > region.start ? at : MIN(end, region.end);
		if (at == region.start)
			return (struct region_blocks){ region, .is_heap = true };
	}
	return (struct region_blocks){ region };
}

static int find_areas(struct root_scan *scan)
{
	size_t capacity = 0;

	if (glibc_find_arenas(&scan->memory, scan->files, &scan->arenas))
		return -ENOMEM;
	for (size_t i = 0; i < scan->image->region_count; i++) {
		for (struct region rest = scan->image->regions[i]; rest.start < rest.end;) {
			struct region_blocks *area =
				ARRAY_APPEND(scan->areas, scan->area_count, capacity);

			if (!area)
				return -ENOMEM;
			*area = first_area(scan, rest);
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

/* Sets the slack of the blocks too. */
static int blank_allocators(struct root_scan *scan)
{
	bool jemalloc_retains;
	int err;

	for (size_t i = 0; i < scan->image->region_count; i++)
		scan->traits |= scan->image->regions[i].traits;
	for (size_t i = 0; i < scan->area_count; i++) {
		set_slack(scan, &scan->areas[i]);
		scan->has_foreign_blocks |= scan->areas[i].has_foreign_blocks;
	}
	for (size_t i = 0; i < scan->arenas.count; i++)
		memory_image_blank(scan->image, scan->arenas.ranges[i].start,
				   scan->arenas.ranges[i].end);
	scan->has_mimalloc =
		scan->has_foreign_blocks && allocator_is_loaded(scan->files, "mimalloc");
	if (scan->has_mimalloc)
		mimalloc_pages_blank(scan->heap, scan->marker);
	err = jemalloc_records_blank(scan->heap, scan->marker, scan->has_foreign_blocks,
				     &jemalloc_retains);
	for (size_t i = 0; i < scan->area_count; i++)
		scan->areas[i].is_heap |= is_permanent_heap(&scan->areas[i], jemalloc_retains);
	return err;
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
	if (scan->has_foreign_blocks && !heap->has_older_blocks)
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
	struct extent word;

	if (range_holds(scan->last_file, address) ||
	    !memory_next(&scan->memory, &(uint64_t){ address & -WORD }, address + 1, &word) ||
	    !word_set_has(scan->root_words, word_set_number(scan->root_words, word.bytes)))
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
	int err = find_areas(&scan) ?: word_set_init(&heap->root_words, &heap->image);

	block_graph_release(&heap->graph);
	heap->doubt = NULL;
	if (!err) {
		sort_blocks(&scan, heap);
		scan.marker = marker_new(heap->map.blocks, heap->map.block_count, &scan.memory, 1);
		err = scan.marker ? stale_pointers_blank(heap, STALE_BY_ALL_CONTEXTS) : -ENOMEM;
	}
	if (!err)
		err = blank_allocators(&scan);
	if (!err) {
		add_roots(&scan, heap);
		marker_build_graph(
			scan.marker, &heap->graph,
			&(struct graph_options){ max_graph_memory, 1, is_untraced, &scan });
		marker_finish(scan.marker);
	}
	marker_free(scan.marker);
	free(scan.areas);
	free(scan.arenas.ranges);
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
}
