// SPDX-License-Identifier: GPL-2.0
/*
 * A network namespace that has been taken down is freed only along with the next one, which may
 * never come. Until then it is full of pointers to what it has freed, and one of those can hide a
 * whole lost list. It owns nothing any more, so all of it is dead but its link.
 */
#include <string.h>

#include "ram_map.h"

#define WORD sizeof(uint64_t)
#define MAX_DEAD_NAMESPACES 65536

uint64_t dead_namespaces_find(const struct kernel_globals *globals)
{
	for (size_t i = 0; i < globals->count; i++) {
		if (!strcmp(globals->items[i].name, "defer_free_list"))
			return globals->items[i].address;
	}
	return 0;
}

static bool find_namespace(const struct ram_map *map, uint64_t link, struct address_range *object)
{
	const struct ram_page *page = ram_map_page(map, ram_map_pfn(map, link));
	const struct ram_shape *shape;
	uint64_t offset;

	if (!page || page->kind != KIND_SLAB)
		return false;
	shape = &map->shapes[page->shape];
	offset = page->offset * RAM_PAGE_SIZE + link % RAM_PAGE_SIZE;
	object->start = link - offset % shape->stride;
	object->end = object->start + shape->stride;
	return link + WORD <= object->end &&
	       !strcmp(map->families[shape->family].name, "net_namespace");
}

int dead_namespaces_exclude(struct ram_map *map)
{
	struct kernel_search *search = map->search;
	uint64_t link = kcore_word(&search->kernel.kcore, map->dead_namespaces);
	struct address_range object;
	int err = 0;

	for (size_t i = 0; i < MAX_DEAD_NAMESPACES && !err && find_namespace(map, link, &object);
	     i++) {
		err = search_exclude(search, object.start, link - object.start);
		if (!err)
			err = search_exclude(search, link + WORD, object.end - link - WORD);
		link = kcore_word(&search->kernel.kcore, link);
	}
	return err;
}
