// SPDX-License-Identifier: GPL-2.0
/* The memory of a map of blocks. */
#include "heap_map.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/array.h"
#include "util/search.h"

#define MAX_SAMPLE_SHIFT 32

int heap_map_reset(struct heap_map *map, size_t capacity)
{
	heap_map_release(map);
	map->blocks = array_new_huge(capacity + 1, sizeof(*map->blocks));
	map->block_capacity = capacity;
	return map->blocks ? 0 : -ENOMEM;
}

void heap_map_release(struct heap_map *map)
{
	free(map->blocks);
	block_groups_release(&map->groups);
	range_list_release(&map->heaps);
	range_list_release(&map->records);
	*map = (struct heap_map){ 0 };
}

const struct block *heap_map_block_before(const struct heap_map *map, uint64_t address)
{
	size_t after = SEARCH_FIRST(i, map->block_count, map->blocks[i].address > address);

	return after ? &map->blocks[after - 1] : NULL;
}

static bool is_in_sample(const struct heap_map *map, const struct block *block)
{
	return hash_number(block->address) % heap_map_stands_for(map, block) == 0;
}

void heap_map_sample_block(struct heap_map *map, struct block block)
{
	while (map->block_count == map->block_capacity && map->sample_shift < MAX_SAMPLE_SHIFT) {
		size_t count = map->block_count;

		map->sample_shift++;
		map->block_count = 0;
		for (size_t i = 0; i < count; i++) {
			if (is_in_sample(map, &map->blocks[i]))
				map->blocks[map->block_count++] = map->blocks[i];
		}
	}
	if (map->block_count < map->block_capacity && is_in_sample(map, &block))
		map->blocks[map->block_count++] = block;
}

void heap_map_merge_blocks(struct heap_map *map, const struct heap_map *more)
{
	size_t ours = map->block_count, theirs = more->block_count;

	map->block_count += theirs;
	while (theirs) {
		struct block *to = &map->blocks[ours + theirs - 1];

		if (ours && map->blocks[ours - 1].address > more->blocks[theirs - 1].address)
			*to = map->blocks[--ours];
		else
			*to = more->blocks[--theirs];
	}
}

void heap_map_doubt(struct heap_map *map, const char *format, ...)
{
	va_list arguments;

	if (map->doubt[0])
		return;
	va_start(arguments, format);
	vsnprintf(map->doubt, sizeof(map->doubt), format, arguments);
	va_end(arguments);
}

uint64_t heap_map_written(struct heap_map *map, const struct memory_image *image, uint64_t address,
			  uint64_t size)
{
	const struct page_run *run = memory_image_run(image, address + size - 1);

	if (run)
		map->last_run = (struct address_range){ run->start, run->end };
	return memory_image_written(image, (struct address_range){ address, address + size });
}
