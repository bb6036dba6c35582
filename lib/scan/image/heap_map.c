/* The memory of a map of blocks. */
#include "heap_map.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/array.h"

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
