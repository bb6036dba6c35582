/*
 * Memory that is in no block is a root. The exceptions are places where stale pointers collect
 * and would hide leaks: freed blocks, the unused part of a stack, glibc's bins and jemalloc's
 * caches. Each is made only where there is evidence for it, since an extra root hides a leak but a
 * missing one reports a false leak.
 */
#include "process_roots.h"

#include <stdlib.h>
#include <unistd.h>

#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
/* Code may keep this much below the stack pointer. */
#define RED_ZONE 128
/* libc puts the thread control block at the very top of the stack that it makes for it. */
#define MAX_TCB_SIZE (8 * KIB)

/* The word before a block of glibc's is the size of its chunk, and flags. */
#define CHUNK_FLAGS 7
#define CHUNK_MAPPED 2
#define CHUNK_OF_THREAD_ARENA 4
#define CHUNK_MAX_SLACK 48
/* A thread's arena starts with a pointer to its bins, which follow. */
#define ARENA_OFFSET_LIMIT 64
#define ARENA_SIZE 2200

/* jemalloc 5.3 keeps a row of these in each thread's storage, which is near its thread pointer. */
#define CACHE_BIN_SIZE (3 * WORD)
#define MIN_CACHE_BINS 16
#define TLS_SEARCH_RANGE (32 * KIB)

struct root_scan {
	struct memory_snapshot *copy;
	struct memory memory;
	struct marker *marker;
	const struct freed_map *freed_map;
	uint64_t page;
	bool has_jemalloc;
};

/* One region, and the blocks that start in it. */
struct region_blocks {
	const struct region *region;
	struct block *blocks;
	size_t count;
	bool is_heap; /* what has been freed in it is still the allocator's */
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

/* glibc's bins point to chunk headers, which overlap the last word of the block before. */
static void blank_chunk_pointers(struct root_scan *scan, uint64_t start, uint64_t end)
{
	for (uint64_t at = roundup(start, WORD), word; at < end; at += WORD) {
		const struct block *block;

		if (!memory_word(&scan->memory, at, &word) || word % (2 * WORD))
			continue;
		block = marker_block_before(scan->marker, word);
		if (block && word != block->address &&
		    word + WORD == block->address + roundup(block->size, WORD))
			memory_snapshot_blank(scan->copy, at, at + WORD);
	}
}

/* Size classes are up to a quarter apart, and a block may be rounded up to its alignment. */
static uint32_t class_slack(const struct root_scan *scan, const struct block *block)
{
	uint64_t alignment = MIN(block->address & -block->address, scan->page);
	uint64_t usable = MAX(block->size + block->size / 4 + 2 * WORD, alignment);

	return (uint32_t)MIN(usable - block->size, UINT32_MAX);
}

/*
 * malloc_usable_size() lets a program use more than it asked for. Returns the flags that all
 * of the blocks have in their glibc headers; or 0 if any has none.
 */
static uint64_t set_slack(struct root_scan *scan, const struct region_blocks *area)
{
	uint64_t common = CHUNK_FLAGS, any = 0;
	bool glibc = true;

	for (size_t i = 0; glibc && i < area->count; i++) {
		struct block *block = &area->blocks[i];
		uint64_t header = glibc_header(scan, block, &block->slack);

		glibc = header || block->reachability == REACHABLE;
		common &= header ? header : CHUNK_FLAGS;
		any |= header;
	}
	for (size_t i = 0; i < area->count; i++) {
		struct block *block = &area->blocks[i];
		uint64_t next = i + 1 < area->count ? block[1].address : UINT64_MAX;
		uint64_t end = block->address + block->size;

		if (!glibc || block->reachability == REACHABLE)
			block->slack = class_slack(scan, block);
		block->slack = (uint32_t)MIN(block->slack, next - end);
		if (glibc)
			blank_chunk_pointers(scan, end, end + block->slack);
	}
	return glibc ? common & any : 0;
}

/*
 * Memory that an allocator has unmapped may have been mapped again by anyone, and the kernel joins
 * such neighbours into one region. So this holds only for heaps that are never given back whole.
 */
static bool is_permanent_heap(const struct root_scan *scan, const struct region_blocks *area,
			      uint64_t flags)
{
	uint32_t traits = area->region->traits;

	return traits & REGION_BREAK ||
	       (traits & REGION_UNRESERVED && area->count &&
		(flags & CHUNK_OF_THREAD_ARENA || (!flags && scan->has_jemalloc)));
}

static void add_unless_freed(struct root_scan *scan, uint64_t start, uint64_t end)
{
	struct extent extent;

	while (start < end && scan->memory.find(scan->memory.context, start, &extent) &&
	       extent.start < end) {
		uint64_t until;

		start = MAX(start, extent.start);
		if (!freed_map_covers(scan->freed_map, start, MIN(end, extent.end), &until))
			marker_add_range(scan->marker, start, until);
		start = until;
	}
}

/* Memory between blocks. In any region, a page that has a live block in it is the allocator's. */
static void add_gap(struct root_scan *scan, const struct region_blocks *area, uint64_t start,
		    uint64_t end)
{
	uint64_t head = MIN(roundup(start, scan->page), end);
	uint64_t tail = MAX(end - end % scan->page, head);

	if (start >= end)
		return;
	if (area->region->traits & REGION_LIBC) {
		blank_chunk_pointers(scan, start, end);
		marker_add_range(scan->marker, start, end);
	} else if (area->is_heap) {
		add_unless_freed(scan, start, end);
	} else if (!area->count) {
		marker_add_range(scan->marker, start, end);
	} else {
		add_unless_freed(scan, start, head);
		marker_add_range(scan->marker, head, tail);
		add_unless_freed(scan, tail, end);
	}
}

static bool holds(const struct region *region, uint64_t address)
{
	return region->start <= address && address < region->end;
}

static int compare_with_region(const void *address, const void *item)
{
	const struct region *region = item;

	return holds(region, *(const uint64_t *)address) ?
		       0 :
		       COMPARE(*(const uint64_t *)address, region->start);
}

static const struct region *region_at(const struct memory_snapshot *copy, uint64_t address)
{
	return bsearch(&address, copy->regions, copy->region_count, sizeof(*copy->regions),
		       compare_with_region);
}

/*
 * A coroutine's stack may be an array in a frame of the thread's own, and the frames below it are
 * then suspended, not dead. So a stack counts as in use down to any context that is saved in it.
 */
static void lower_stack_pointers(struct memory_snapshot *copy, uint64_t saved)
{
	const struct region *region = region_at(copy, saved);

	for (size_t i = 0; region && i < copy->thread_count; i++) {
		uint64_t *pointer = &copy->threads[i].stack_pointer;

		if (holds(region, *pointer))
			*pointer = MIN(*pointer, saved);
	}
}

static void include_saved_contexts(struct memory_snapshot *copy)
{
	for (const struct page_run *run = copy->runs; run < copy->runs + copy->run_count; run++) {
		for (uint64_t at = 0; at < run->end - run->start; at += WORD) {
			uint64_t saved = context_stack_pointer(copy->buffer + run->offset + at,
							       run->start + at);

			if (saved)
				lower_stack_pointers(copy, saved);
		}
	}
}

/*
 * The kernel may merge a thread's stack with the mapping above it. The thread control
 * block, at the top of the stack, says where that starts and how long it is.
 */
static uint64_t end_of_guarded_stack(const struct root_scan *scan, const struct region *region)
{
	for (size_t i = 0; i < scan->copy->thread_count; i++) {
		uint64_t tcb = scan->copy->threads[i].thread_pointer, start, size;

		for (uint64_t at = tcb; holds(region, at) && at - tcb < MAX_TCB_SIZE; at += WORD) {
			if (memory_word(&scan->memory, at, &start) && holds(region - 1, start) &&
			    memory_word(&scan->memory, at + WORD, &size) &&
			    start + size - tcb <= MAX_TCB_SIZE)
				return MIN(start + size, region->end);
		}
	}
	return region->end;
}

/* Where the live part starts, if the region begins with the stack of one thread alone. */
static uint64_t skip_dead_stack(const struct root_scan *scan, const struct region *region)
{
	const struct memory_snapshot *copy = scan->copy;
	const struct thread_regs *owner = NULL;
	struct region stack = *region;
	bool guarded = region > copy->regions && region[-1].end == region->start &&
		       region[-1].traits & REGION_GUARD;

	if (guarded)
		stack.end = end_of_guarded_stack(scan, region);
	else if (!(region->traits & REGION_STACK))
		return region->start;
	for (size_t i = 0; i < copy->thread_count; i++) {
		const struct thread_regs *thread = &copy->threads[i];

		if (!holds(&stack, thread->stack_pointer) && !holds(&stack, thread->thread_pointer))
			continue;
		if (owner)
			return region->start;
		owner = thread;
	}
	if (!owner || !holds(&stack, owner->stack_pointer) ||
	    !(region->traits & REGION_STACK || stack.end - owner->thread_pointer <= MAX_TCB_SIZE))
		return region->start;
	return MAX(region->start, (owner->stack_pointer - RED_ZONE) & -WORD);
}

/* Adds the bins of a thread's arena, and returns where they end. */
static uint64_t add_bins(struct root_scan *scan, const struct region_blocks *area)
{
	uint64_t start = area->region->start, arena;

	if (!memory_word(&scan->memory, start, &arena) || arena - start > ARENA_OFFSET_LIMIT)
		return start;
	blank_chunk_pointers(scan, start, arena + ARENA_SIZE);
	marker_add_range(scan->marker, start, arena + ARENA_SIZE);
	return arena + ARENA_SIZE;
}

/* `from` is where the last block ended, which may be in this region. So is the result. */
static uint64_t add_region(struct root_scan *scan, struct region_blocks *area, uint64_t from)
{
	const struct region *region = area->region;
	uint64_t flags = set_slack(scan, area), start = region->start;

	area->is_heap = is_permanent_heap(scan, area, flags);
	if (!area->count)
		start = skip_dead_stack(scan, region);
	else if (flags & CHUNK_OF_THREAD_ARENA)
		start = add_bins(scan, area);
	from = MAX(from, start);
	for (size_t i = 0; i < area->count; i++) {
		add_gap(scan, area, from, area->blocks[i].address);
		from = area->blocks[i].address + area->blocks[i].size;
	}
	add_gap(scan, area, from, region->end);
	return from;
}

/* A bin is the top of a stack of blocks, a counter, and the low 16 bits of that stack's bounds. */
static bool read_cache_bin(const struct root_scan *scan, uint64_t bin, uint64_t *start,
			   uint64_t *end)
{
	uint64_t top, bounds;

	if (!memory_word(&scan->memory, bin, &top) || !top || top % WORD ||
	    !memory_word(&scan->memory, bin + 2 * WORD, &bounds))
		return false;
	*start = top - (uint16_t)(top - (bounds >> 16));
	*end = top + (uint16_t)((bounds >> 32) - top);
	return *start < *end && *end - *start <= UINT16_MAX && (*start | *end) % WORD == 0;
}

/*
 * The stacks still point to blocks that were allocated long ago. They are recognised by being
 * adjacent, one for each bin.
 */
static void blank_thread_cache(struct root_scan *scan, uint64_t thread_pointer)
{
	for (uint64_t first = (thread_pointer - TLS_SEARCH_RANGE) & -WORD;
	     first < thread_pointer + TLS_SEARCH_RANGE; first += WORD) {
		uint64_t start, end, next_start, next_end, count = 1;

		if (!read_cache_bin(scan, first, &start, &end))
			continue;
		for (;
		     read_cache_bin(scan, first + count * CACHE_BIN_SIZE, &next_start, &next_end) &&
		     next_start == end;
		     count++)
			end = next_end;
		if (count >= MIN_CACHE_BINS) {
			memory_snapshot_blank(scan->copy, start, end);
			first += count * CACHE_BIN_SIZE;
		}
	}
}

static void prepare_blocks(const struct memory_snapshot *copy, struct block *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		/* "new T[0]" allocates only a word for the count, and returns the address after it.
		 */
		blocks[i].end_counts = blocks[i].size == WORD;
		/* A block that is not mapped cannot be live: its free or an exec has gone unseen.
		 */
		if (!region_at(copy, blocks[i].address))
			blocks[i].reachability = REACHABLE;
	}
}

static void add_regions(struct root_scan *scan, struct block *blocks, size_t count)
{
	const struct memory_snapshot *copy = scan->copy;
	uint64_t from = 0;
	size_t next = 0;

	for (size_t i = 0; i < copy->region_count; i++)
		scan->has_jemalloc |= (copy->regions[i].traits & REGION_JEMALLOC) != 0;
	for (size_t i = 0; i < copy->region_count; i++) {
		struct region_blocks area = { &copy->regions[i] };

		while (next < count && blocks[next].address < area.region->start)
			next++;
		area.blocks = &blocks[next];
		for (; next < count && blocks[next].address < area.region->end; next++)
			area.count++;
		from = add_region(scan, &area, from);
	}
}

int roots_mark(struct memory_snapshot *copy, struct block *blocks, size_t count,
	       const struct freed_map *freed_map)
{
	struct root_scan scan = {
		.copy = copy,
		.memory = memory_snapshot_memory(copy),
		.freed_map = freed_map,
		.page = (uint64_t)getpagesize(),
	};

	for (size_t i = 0; i < copy->thread_count; i++)
		blank_thread_cache(&scan, copy->threads[i].thread_pointer);
	include_saved_contexts(copy);
	prepare_blocks(copy, blocks, count);
	scan.marker = marker_new(blocks, count, &scan.memory, 1);
	if (!scan.marker)
		return -ENOMEM;
	add_regions(&scan, blocks, count);
	for (size_t i = 0; i < copy->thread_count; i++)
		marker_add_bytes(scan.marker, copy->threads[i].bytes, copy->threads[i].size);
	marker_add_bytes(scan.marker, copy->words, copy->word_count * sizeof(*copy->words));
	marker_finish(scan.marker);
	marker_free(scan.marker);
	return 0;
}
