// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the pages that no flag tells from a driver's: those of vmalloc areas, and of the kernel's
 * page tables. It also finds the pages that those tables map for anybody else.
 */
#include <stdlib.h>

#include "ram_map.h"
#include "util/array.h"
#include "util/base.h"
#include "util/units.h"

#define AREA_WALKS 4
#define VM_MAP 4
#define MAX_RECORD_SIZE 256

/* Gives a range in use. Its size is 0 if it has no pages of its own, or has just gone. */
static struct ram_area read_area(struct kernel_memory *kernel, uint64_t record)
{
	const struct kernel_layout *layout = kernel->layout;
	size_t record_size =
		MAX(layout->vmap.vm.offset, layout->vmap.end.offset) + sizeof(uint64_t);
	size_t vm_size =
		MAX(layout->vmap.caller.offset, layout->vmap.pages.offset) + sizeof(uint64_t);
	unsigned char bytes[MAX_RECORD_SIZE] = { 0 };
	struct ram_area area = { .node = NO_NUMBER };

	if (MAX(record_size, vm_size) > sizeof(bytes) ||
	    !kcore_read(&kernel->kcore, record, bytes, record_size))
		return area;
	area.start = layout_value(&layout->vmap.start, bytes);
	area.end = layout_value(&layout->vmap.end, bytes);
	area.vm = layout_value(&layout->vmap.vm, bytes);
	if (!kcore_read(&kernel->kcore, area.vm, bytes, vm_size) ||
	    layout_value(&layout->vmap.address, bytes) != area.start)
		return area;
	area.caller = layout_value(&layout->vmap.caller, bytes);
	area.size = layout_value(&layout->vmap.pages, bytes) * RAM_PAGE_SIZE;
	if (area.end < area.start || area.size > area.end - area.start)
		area.size = 0;
	else if (!area.size && layout_value(&layout->vmap.flags, bytes) & VM_MAP)
		area.borrowed_size = area.end - area.start;
	return area;
}

static int survey_area(void *context, uint64_t record)
{
	struct ram_map *map = context;
	const struct kcore_segment *space = &map->search->kernel.kcore.vmalloc;
	struct ram_area area = read_area(&map->search->kernel, record);
	int err;

	if (!area.size && !area.borrowed_size)
		return 0;
	if (area.start - space->address >= space->size)
		return ram_map_mark_pages(map, area.start, area.size, KIND_VMALLOC, NO_NUMBER);
	err = SEARCH_RESERVE(map->search, map->areas, map->area_capacity, map->area_count + 1);
	if (!err)
		map->areas[map->area_count++] = area;
	return err;
}

static int ignore_area(void *context UNUSED, uint64_t record UNUSED)
{
	return 0;
}

static int visit_areas(struct ram_map *map, kernel_list_visitor *busy, kernel_list_visitor *unused)
{
	int err = -EAGAIN;

	for (int walks = 0; err == -EAGAIN && walks < AREA_WALKS; walks++)
		err = kernel_areas_visit(&map->search->kernel, busy, unused, map);
	map->has_missed_areas |= err == -EAGAIN;
	return unless_raced(err);
}

/* A list that was walked twice gives an area twice, or another one in its place. */
static int survey_areas(struct ram_map *map)
{
	int err = visit_areas(map, survey_area, ignore_area);

	RANGES_DROP_OVERLAPS(map->areas, map->area_count);
	for (uint32_t i = 0; i < map->area_count && !err; i++)
		err = ram_map_mark_pages(map, map->areas[i].start, map->areas[i].size, KIND_VMALLOC,
					 i);
	return err;
}

static int note_mapping(void *context, uint64_t physical, uint64_t size, bool is_table)
{
	struct ram_map *map = context;
	int err = is_table ? hashmap_put(&map->tables, physical >> RAM_PAGE_SHIFT, map) : 0;

	for (uint64_t at = physical; at < physical + size && !err; at += RAM_PAGE_SIZE) {
		struct ram_page *page;

		if (!kcore_ram_at(&map->search->kernel.kcore, map->base + at))
			continue;
		err = ram_map_obtain(map, at >> RAM_PAGE_SHIFT, &page);
		if (!err && is_table)
			page->kind = KIND_TABLE;
		else if (!err)
			page->is_mapped = true;
	}
	return err;
}

static int walk_tables(struct ram_map *map)
{
	hashmap_clear(&map->tables, NULL);
	return kcore_visit_mappings(&map->search->kernel.kcore, note_mapping, map);
}

int ram_mappings_survey(struct ram_map *map)
{
	int err = survey_areas(map);

	return err ? err : walk_tables(map);
}

/* One range's end is the next one's start. */
static int exclude_bounds(void *context, uint64_t record)
{
	struct ram_map *map = context;
	const struct kernel_layout *layout = map->search->kernel.layout;
	int err = search_exclude_member(map->search, record, &layout->vmap.start);

	return err ? err : search_exclude_member(map->search, record, &layout->vmap.end);
}

/* The record of a freed area still points to where its vm_struct was, and another object is now. */
static int exclude_free_area(void *context, uint64_t record)
{
	struct ram_map *map = context;
	int err = exclude_bounds(map, record);

	return err ? err :
		     search_exclude_member(map->search, record,
					   &map->search->kernel.layout->vmap.vm);
}

/* The area holds these pages, so its entries in the page tables are no roots. */
static void unmap_borrowed_pages(struct ram_map *map, const struct ram_area *area)
{
	for (uint64_t done = 0; done < area->borrowed_size; done += RAM_PAGE_SIZE) {
		struct ram_page *page = ram_map_page_behind(map, area->start + done);

		if (page)
			page->is_mapped = false;
	}
}

/*
 * An area holds its vm_struct. The vm_struct holds the area too, which is how the kernel keeps
 * spare stacks. But no exported function gives a module that pointer, so for its areas it is stale.
 */
static int refresh_area(void *context, uint64_t record)
{
	struct ram_map *map = context;
	const struct kernel_layout *layout = map->search->kernel.layout;
	struct ram_area now = read_area(&map->search->kernel, record);
	struct ram_area *area = RANGE_FIND(map->areas, map->area_count, now.start);
	int err = exclude_bounds(map, record);

	if (err || !area || area->node == NO_NUMBER || area->start != now.start ||
	    area->vm != now.vm || area->size != now.size)
		return err;
	area->is_present = true;
	unmap_borrowed_pages(map, area);
	err = search_exclude_member(map->search, record, &layout->vmap.vm);
	if (!err && vmalloc_area_is_of_module(map->search, now.caller, now.end - now.start))
		err = search_exclude_member(map->search, now.vm, &layout->vmap.address);
	return err;
}

int ram_mappings_refresh(struct ram_map *map)
{
	int err = walk_tables(map);

	for (size_t i = 0; i < map->area_count; i++)
		map->areas[i].is_present = false;
	return err ? err : visit_areas(map, refresh_area, exclude_free_area);
}
