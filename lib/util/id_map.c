// SPDX-License-Identifier: GPL-2.0
/* Numbers things in the order of their first use. */
#include "id_map.h"

#include <errno.h>
#include <stdlib.h>

#include "array.h"

int id_map_add(struct id_map *id_map, const void *item)
{
	if (!item || id_map_find(id_map, item))
		return 0;
	if (ARRAY_RESERVE(id_map->items, id_map->capacity, id_map->count + 1) ||
	    hashmap_put(&id_map->numbers, (uintptr_t)item, (void *)(id_map->count + 1)))
		return -ENOMEM;
	id_map->items[id_map->count++] = item;
	return 0;
}

void id_map_release(struct id_map *id_map)
{
	hashmap_clear(&id_map->numbers, NULL);
	free(id_map->items);
}
