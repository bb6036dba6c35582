// SPDX-License-Identifier: GPL-2.0
/* No finder reads tcmalloc, mimalloc or musl, so there the bounds come from the size classes. */
#include "block_bounds.h"

#include <unistd.h>

#include "size_class.h"
#include "stack.h"
#include "util/base.h"
#include "util/str.h"

#define WORD sizeof(uint64_t)
/* The word before a block of glibc's is the size of its chunk, and flags. */
#define CHUNK_FLAGS 7
#define CHUNK_MAX_SLACK 48
/* The highest alignment of a type that an empty array is recognised for. */
#define MAX_COOKIE_SIZE 4096
/* A larger block is taken for a buffer, whose end a cursor may point to long after it was lost. */
#define MAX_HEADER_SIZE 512

bool block_has_chunk_header(struct memory_image *image, const struct block *block)
{
	struct memory memory = memory_image_memory(image);
	uint64_t header;

	return block->address % (2 * WORD) == 0 &&
	       memory_word(&memory, block->address - WORD, &header) &&
	       (header & ~(uint64_t)CHUNK_FLAGS) - WORD - block->size < CHUNK_MAX_SLACK;
}

/* The links of glibc's bins stay in a chunk's slack. They point into the last word of a block. */
static int find_stale_links(struct bounds_search *search, const struct block *block)
{
	struct process_heap *heap = search->heap;
	struct memory memory = memory_image_memory(&heap->image);
	uint64_t end = block->address + block->size + MIN(block->slack, CHUNK_MAX_SLACK);

	for (uint64_t at = roundup(block->address + block->size, WORD), word; at < end;
	     at += WORD) {
		const struct block *target;

		if (!memory_word(&memory, at, &word) || !word || word % (2 * WORD))
			continue;
		target = heap_map_block_before(&heap->map, word);
		if (target && word > target->address &&
		    target->address + block_span(target) - word <= WORD &&
		    range_list_add(&search->stale_links, at, at + WORD))
			return -ENOMEM;
	}
	return 0;
}

/* Size classes are up to a quarter apart, and a block may be rounded up to its alignment. */
static uint64_t class_size(const struct block *block)
{
	uint64_t alignment = MIN(block->address & -block->address, (uint64_t)getpagesize());
	uint64_t usable = MAX(block->size + block->size / 4 + 2 * WORD, alignment);

	/* The agent has asked the allocator. */
	if (block->size_class && size_class_limit(block->size_class) >= block->size)
		usable = size_class_limit(block->size_class);
	return usable;
}

/* A frame with no module and no address is a label, whose name any thread may read. */
static bool is_allocated_by(const struct process_heap *heap, const struct block *block,
			    const char *function)
{
	const struct stack *stack = heap_map_stack(&heap->map, block);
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
static bool may_be_empty_array(const struct bounds_search *search, const struct block *block,
			       bool glibc)
{
	struct process_heap *heap = search->heap;
	const struct heap_map *map = &heap->map;
	const struct block *next = block + 1 < map->blocks + map->block_count ? block + 1 : NULL;
	struct memory memory = memory_image_memory(&heap->image);
	uint64_t end = block->address + block->size, count;

	if (block->size < WORD || block->size > MAX_COOKIE_SIZE || !powerof2(block->size))
		return false;
	if (block->address & (block->size - 1) ||
	    (memory_word(&memory, end - WORD, &count) && count))
		return false;
	if (glibc || is_allocated_by(heap, block, "operator new[]"))
		return true;
	return !(search->traits & (REGION_PRELOADED | REGION_JEMALLOC)) &&
	       is_allocated_by(heap, block, "operator new") &&
	       (block->size == WORD ||
		!(next && next->address == end && next->group != block->group));
}

/*
 * A library may hand out the address after a header, which is the block's end if nothing follows.
 * In a chunk of glibc's, or in a slot with room to spare, no other block can start there. Otherwise
 * a neighbour can, so the pointer counts only if none is known to, be it live or freed; and the
 * allocator itself points to the next free one.
 */
static enum end_rule choose_end_rule(const struct bounds_search *search, const struct block *block,
				     struct block_place place, bool glibc)
{
	const struct process_heap *heap = search->heap;
	uint64_t end = block->address + block->size, until;

	if (may_be_empty_array(search, block, glibc))
		return END_COUNTS;
	if (!block->size || block->size > MAX_HEADER_SIZE || block->size % WORD)
		return END_NEVER_COUNTS;
	if (glibc || place.usable > block->size || block->size_class > size_class_of(block->size))
		return END_COUNTS;
	if (heap->has_older_blocks || place.next == end)
		return END_NEVER_COUNTS;
	if ((block->size == WORD || block->size % (2 * WORD) == 0) &&
	    freed_map_covers(&heap->freed_map, end, end + WORD, &until))
		return END_NEVER_COUNTS;
	return END_COUNTS_IN_PROGRAM;
}

static bool is_chunk(const struct bounds_search *search, const struct block *block,
		     struct block_place place)
{
	struct process_heap *heap = search->heap;

	if (search->has_only_glibc)
		return place.usable || range_list_find(&heap->map.heaps, block->address);
	return place.usable % (2 * WORD) == WORD && block_has_chunk_header(&heap->image, block);
}

/* malloc_usable_size() lets a program use more than it asked for. */
int block_bounds_set(struct bounds_search *search, struct block *block, struct block_place place)
{
	uint64_t usable = place.usable ? place.usable : class_size(block);
	bool glibc = is_chunk(search, block, place);

	usable = MIN(usable, place.next - block->address);
	block->slack = (uint32_t)MIN(usable - block->size, UINT32_MAX);
	block->end_rule = choose_end_rule(search, block, place, glibc);
	return glibc && place.usable ? find_stale_links(search, block) : 0;
}

struct bounds_search block_bounds_start(struct process_heap *heap)
{
	struct bounds_search search = { heap, str_equal(heap->map.allocator, "glibc") };

	for (size_t i = 0; i < heap->image.region_count; i++)
		search.traits |= heap->image.regions[i].traits;
	return search;
}

/* This comes last, since a window has to read its pages again after each change. */
void block_bounds_finish(struct bounds_search *search)
{
	const struct range_list *links = &search->stale_links;

	for (size_t i = 0; i < links->count; i++)
		memory_image_blank(&search->heap->image, links->ranges[i].start,
				   links->ranges[i].end);
	range_list_release(&search->stale_links);
}
