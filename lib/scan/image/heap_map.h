/* SPDX-License-Identifier: GPL-2.0 */
/* The blocks of a process, and the contract of whatever finds them. */
#pragma once

#include "memory_image.h"

#define MAX_DOUBT_TEXT 400
/* A sample of the blocks has all that are at least this large, if it can. */
#define UNSAMPLED_SIZE (64 * 1024)

/* What an allocator's own records say of its heap. */
struct heap_totals {
	/* The program has these blocks in use. The bytes are their usable sizes. */
	uint64_t blocks, bytes;
	/* This many of those bytes lie in written pages. */
	uint64_t written;
	/* The allocator's headers take this many bytes among the blocks. */
	uint64_t headers;
	/*
	 * The allocator's own statistics would call this many bytes allocated, with whatever
	 * headers and cached blocks they count: uordblks + hblkhd, or stats.allocated.
	 */
	uint64_t allocated;
};

/* A zeroed map is empty. */
struct heap_map {
	/* The blocks are in order of address, and do not overlap. */
	struct block *blocks;
	size_t block_count, block_capacity;
	struct block_groups groups;

	/* The rest is for the finders that read an allocator's records. */

	/* The name of the allocator that was found; or NULL. */
	const char *allocator;
	/* The program has most of its blocks from an allocator that no finder can read. */
	bool has_other_allocator;
	/* The allocator cuts its blocks from these ranges. What is in no block there is free. */
	struct range_list heaps;
	/*
	 * The allocator keeps its own data in these ranges, which may lie in a heap, in a library's
	 * globals or in a thread's storage. A pointer in one of them keeps no block alive.
	 */
	struct range_list records;
	/* These count every block, even if there was no room for all of them in `blocks`. */
	struct heap_totals totals;
	/*
	 * Unless this is empty, it tells which of the finder's checks has failed. The blocks are
	 * then only an estimate, and none may be called lost.
	 */
	char doubt[MAX_DOUBT_TEXT];
	/* Once the room has run out, a small block is kept with a chance of 2 to the minus this. */
	unsigned int sample_shift;
	/* The run that the last block has ended in. */
	struct address_range last_run;
};

/*
 * A finder tells which blocks are in use in an image. A trace is one, and knows their stacks.
 *
 * The finder of an allocator gets an empty map with room for blocks, and leaves it so if that
 * allocator is not in the process. Otherwise it adds the blocks in order of address. It never
 * changes the image, and fails only if memory runs out. Whatever the image holds, it ends in a
 * time that is linear in the image's size, and takes only a few bytes of memory for each block.
 */
struct block_finder {
	int (*find)(void *context, struct memory_image *image, struct heap_map *map);
	void *context;
};

/* Empties the map, and makes room for so many blocks. What is not used is never touched. */
int heap_map_reset(struct heap_map *map, size_t capacity);
void heap_map_release(struct heap_map *map);

/* Adds the blocks of another map, for which there must be room, in their places. */
void heap_map_merge_blocks(struct heap_map *map, const struct heap_map *more);

/* Says that a check has failed, as in "an arena of glibc has ...". Only the first is kept. */
void heap_map_doubt(struct heap_map *map, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Returns how many bytes of a block lie in written pages, and sets `last_run`. */
uint64_t heap_map_written(struct heap_map *map, const struct memory_image *image, uint64_t address,
			  uint64_t size);

/* Adds a block to a map that has been full, and keeps a sample of its blocks. */
void heap_map_sample_block(struct heap_map *map, struct block block);

/* Adds a block that is in use, with its usable size. It must lie after the end of the last one. */
static inline void heap_map_add_block(struct heap_map *map, const struct memory_image *image,
				      uint64_t address, uint64_t size)
{
	if (range_holds(map->last_run, address) && size <= map->last_run.end - address)
		map->totals.written += size;
	else
		map->totals.written += heap_map_written(map, image, address, size);
	map->totals.blocks++;
	map->totals.bytes += size;
	if (map->block_count < map->block_capacity && !map->sample_shift)
		map->blocks[map->block_count++] = (struct block){ address, size & MAX_BLOCK_SIZE };
	else
		heap_map_sample_block(map, (struct block){ address, size & MAX_BLOCK_SIZE });
}

/* Tells whether there was no room for all of the allocators' blocks. */
static inline bool heap_map_is_sample(const struct heap_map *map)
{
	return map->sample_shift;
}

/* Returns how many of the process's blocks one block of a sample stands for. */
static inline uint64_t heap_map_stands_for(const struct heap_map *map, const struct block *block)
{
	return block->size >= UNSAMPLED_SIZE ? 1 : UINT64_C(1) << map->sample_shift;
}

/* Returns the last block that starts at or before an address, or NULL. */
const struct block *heap_map_block_before(const struct heap_map *map, uint64_t address);

/* Returns NULL for a block that was not traced. */
static inline const struct stack *heap_map_stack(const struct heap_map *map,
						 const struct block *block)
{
	return map->groups.groups[block->group].stack;
}
