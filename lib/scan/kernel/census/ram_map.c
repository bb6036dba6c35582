// SPDX-License-Identifier: GPL-2.0
/* Surveys RAM by the flags and the descriptors of its pages. It reads no page's contents. */
#include "ram_map.h"

#include <stdlib.h>
#include <string.h>

#include "util/base.h"

#define WINDOW_ENTRIES_SIZE (MAX_WINDOW_PAGES * sizeof(struct ram_page))
#define NOT_IN_USE (PAGE_FLAG(NOPAGE) | PAGE_FLAG(OFFLINE) | PAGE_FLAG(HWPOISON))

int ram_map_obtain(struct ram_map *map, uint64_t pfn, struct ram_page **page)
{
	struct ram_page **window = &map->windows[pfn / MAX_WINDOW_PAGES];

	if (!*window) {
		if (search_spend(map->search, WINDOW_ENTRIES_SIZE))
			return -ENOSPC;
		*window = calloc(1, WINDOW_ENTRIES_SIZE);
		if (!*window)
			return -ENOMEM;
	}
	*page = &(*window)[pfn % MAX_WINDOW_PAGES];
	return 0;
}

struct ram_page *ram_map_page_behind(struct ram_map *map, uint64_t address)
{
	uint64_t linear;

	kcore_translate(&map->search->kernel.kcore, address, &linear);
	return linear ? ram_map_page(map, ram_map_pfn(map, linear)) : NULL;
}

int ram_map_mark_pages(struct ram_map *map, uint64_t address, uint64_t size,
		       enum ram_page_kind kind, uint32_t number)
{
	for (uint64_t done = 0; done < size; done += RAM_PAGE_SIZE) {
		struct ram_page *page;
		uint64_t linear;
		int err;

		kcore_translate(&map->search->kernel.kcore, address + done, &linear);
		if (!linear)
			continue;
		err = ram_map_obtain(map, ram_map_pfn(map, linear), &page);
		if (err)
			return err;
		*page = (struct ram_page){ .number = number, .kind = kind };
	}
	return 0;
}

static void read_descriptors(struct kernel_memory *kernel, struct ram_window *window)
{
	const uint8_t *uses = window->pages.uses;
	size_t first = 0, end = window->pages.count, size;

	while (first < end && uses[first] == PAGE_FREE)
		first++;
	while (first < end && uses[end - 1] == PAGE_FREE)
		end--;
	size = (end - first) * window->descriptor_size;
	if (!size)
		return;
	if (!kcore_read(&kernel->kcore,
			kernel_descriptor(kernel, window->pages.start + first * RAM_PAGE_SIZE),
			ram_window_descriptor(window, first), size))
		memset(ram_window_descriptor(window, first), 0, size);
	free_pages_drop(kernel, &window->pages, window->descriptors);
}

int ram_map_visit(struct ram_map *map, ram_window_visitor *visit, void *context)
{
	struct kernel_memory *kernel = &map->search->kernel;
	struct ram_window window = {
		.descriptors = map->search->descriptors,
		.descriptor_size = kernel->layout->page.whole.size,
	};
	int err = 0;

	for (size_t i = 0; i < kernel->kcore.ram_count && !err; i++) {
		const struct kcore_segment *ram = &kernel->kcore.ram[i];

		for (uint64_t at = ram->address; at < ram->address + ram->size && !err;
		     at = window.pages.end) {
			if (!page_window_read_flags(&window.pages, kernel, at, window.flags))
				return kernel->kcore.failure ? kernel->kcore.failure : -EIO;
			window.first_pfn = ram_map_pfn(map, window.pages.start);
			read_descriptors(kernel, &window);
			err = visit(context, &window);
		}
	}
	return err ? err : kernel->kcore.failure;
}

static uint64_t references_to(const struct ram_map *map, const struct ram_window *window,
			      size_t index)
{
	return layout_value(&map->search->kernel.layout->page.refcount,
			    ram_window_descriptor(window, index));
}

/* In a block that is not compound, only the first page has a count of references. */
size_t ram_window_block(const struct ram_map *map, const struct ram_window *window, size_t index)
{
	const struct page_window *pages = &window->pages;
	uint64_t pfn = window->first_pfn + index;
	size_t count = 1, limit = pages->count - index;

	if (window->flags[index] & PAGE_FLAG(COMPOUND_HEAD)) {
		while (count < limit && window->flags[index + count] & PAGE_FLAG(COMPOUND_TAIL) &&
		       pages->uses[index + count] != PAGE_FREE)
			count++;
		return count;
	}
	if (pages->uses[index] != PAGE_KERNEL || !references_to(map, window, index))
		return 1;
	limit = MIN(limit, pfn & -pfn);
	while (count < limit && pages->uses[index + count] == PAGE_KERNEL &&
	       !references_to(map, window, index + count))
		count++;
	return (size_t)1 << (63 - __builtin_clzll(count));
}

bool ram_window_is_ownerless(const struct ram_map *map, const struct ram_window *window,
			     size_t index)
{
	const struct layout_member *mapping = &map->search->kernel.layout->page.mapping;
	uint64_t flags = window->flags[index];
	uint64_t owned = PAGE_FLAG(MMAP) | PAGE_FLAG(SWAPCACHE) | PAGE_FLAG(COMPOUND_TAIL);

	if (!(flags & PAGE_FLAG(LRU)) || flags & owned || !mapping->size)
		return false;
	return flags & PAGE_FLAG(ANON) ||
	       !layout_value(mapping, ram_window_descriptor(window, index));
}

static int add_family(struct ram_map *map, struct ram_family family)
{
	int err = SEARCH_RESERVE(map->search, map->families, map->family_capacity,
				 map->family_count + 1);

	if (!err)
		map->families[map->family_count++] = family;
	return err;
}

static int find_family(struct ram_map *map, uint64_t cache, uint32_t *number)
{
	struct kernel_memory *kernel = &map->search->kernel;
	struct ram_family family = { .cache = cache };
	uint64_t name;
	int err;

	*number = (uint32_t)(uintptr_t)hashmap_get(&map->family_numbers, cache);
	if (*number)
		return 0;
	name = KERNEL_MEMBER(kernel, cache, cache.name);
	kcore_read(&kernel->kcore, name, family.name, MAX_FAMILY_NAME);
	*number = (uint32_t)map->family_count;
	err = add_family(map, family);
	return err ? err : hashmap_put(&map->family_numbers, cache, (void *)(uintptr_t)*number);
}

int ram_map_number_shape(struct ram_map *map, struct ram_shape shape, uint16_t *number)
{
	uint64_t sort = (uint64_t)shape.family << 32 | shape.pages << 8 | shape.kind << 1 |
			shape.is_of_page_pool;
	uint64_t key = hash_mix(sort, shape.stride);
	uintptr_t known = (uintptr_t)hashmap_get(&map->shape_numbers, key);
	int err;

	*number = (uint16_t)(known ? known - 1 : map->shape_count);
	if (known)
		return 0;
	if (map->shape_count >> SHAPE_BITS)
		return -ENOSPC;
	err = SEARCH_RESERVE(map->search, map->shapes, map->shape_capacity, map->shape_count + 1);
	if (err)
		return err;
	shape.reciprocal = howmany(UINT64_C(1) << RECIPROCAL_SHIFT, shape.stride);
	map->shapes[map->shape_count++] = shape;
	return hashmap_put(&map->shape_numbers, key, (void *)map->shape_count);
}

static int give_shape(struct ram_map *map, uint64_t pfn, struct ram_shape shape)
{
	struct ram_page *page;
	uint16_t number;
	int err = ram_map_number_shape(map, shape, &number);

	if (!err)
		err = ram_map_obtain(map, pfn, &page);
	if (err)
		return err;
	for (uint32_t i = 0; i < shape.pages; i++)
		page[i] = (struct ram_page){
			.number = NO_NUMBER,
			.shape = number,
			.offset = i,
			.kind = shape.kind,
			.is_mapped = page[i].is_mapped,
		};
	map->families[shape.family].objects += shape.objects;
	return 0;
}

/* A slab that is being made gets no shape. Nor does one of KFENCE, whose one object lies anywhere.
 */
static int survey_slab(struct ram_map *map, const struct ram_window *window, size_t index,
		       size_t pages)
{
	const struct kernel_layout *layout = map->search->kernel.layout;
	const unsigned char *descriptor = ram_window_descriptor(window, index);
	const struct slub_cache *cache =
		slub_cache_at(&map->search->caches, layout_value(&layout->slab.cache, descriptor));
	struct ram_shape shape = {
		.objects = (uint32_t)layout_value(&layout->slab.objects, descriptor),
		.pages = (uint32_t)pages,
		.kind = KIND_SLAB,
	};
	int err;

	if (!cache || !shape.objects || shape.objects != pages * RAM_PAGE_SIZE / cache->size)
		return 0;
	shape.stride = (uint32_t)cache->size;
	err = find_family(map, cache->address, &shape.family);
	return err ? err : give_shape(map, window->first_pfn + index, shape);
}

static struct ram_shape block_shape(enum ram_page_kind kind, size_t pages)
{
	return (struct ram_shape){
		.objects = 1,
		.stride = (uint32_t)(pages * RAM_PAGE_SIZE),
		.pages = (uint32_t)pages,
		.family = FAMILY_OF_PAGES,
		.kind = kind,
	};
}

/* A page that has never been on a list links to itself. */
static bool is_between_pages(const struct ram_map *map, const uint64_t *links)
{
	struct address_range descriptors = map->search->kernel.descriptors;

	return range_holds(descriptors, links[0]) && range_holds(descriptors, links[1]) &&
	       links[0] != links[1];
}

static int survey_loose(struct ram_map *map, const struct ram_window *window, size_t index,
			size_t pages)
{
	const struct kernel_layout *layout = map->search->kernel.layout;
	const unsigned char *descriptor = ram_window_descriptor(window, index);
	struct ram_shape shape = block_shape(KIND_LOOSE, pages);
	uint64_t pfn = window->first_pfn + index, links[2];
	int err;

	memcpy(links, descriptor + layout->page.list.offset, sizeof(links));
	shape.is_of_page_pool =
		is_pool_signature(layout_value(&layout->page.pool_magic, descriptor));
	err = give_shape(map, pfn, shape);
	for (size_t i = 0; i < pages && !err; i++) {
		struct ram_page *page = ram_map_page(map, pfn + i);

		page->is_listed = is_between_pages(map, links);
		page->looks_new = !links[0] && links[1] == LIST_POISON2;
	}
	return err;
}

static enum ram_class class_of(const struct ram_map *map, const struct ram_window *window,
			       size_t index)
{
	static const enum ram_class by_kind[] = {
		[KIND_TABLE] = RAM_PAGE_TABLES,
		[KIND_PERCPU] = RAM_PERCPU,
		[KIND_VMALLOC] = RAM_VMALLOC,
	};
	const struct ram_page *page = ram_map_page(map, window->first_pfn + index);
	enum page_use use = window->pages.uses[index];
	uint64_t flags = window->flags[index];

	if (flags & PAGE_FLAG(BUDDY))
		return RAM_FREE;
	if (flags & (PAGE_FLAG(RESERVED) | NOT_IN_USE))
		return RAM_RESERVED;
	if (use == PAGE_FREE)
		return RAM_FREE_ON_CPUS;
	if (use >= PAGE_SLAB)
		return RAM_SLAB;
	if (flags & PAGE_FLAG(PGTABLE))
		return RAM_PAGE_TABLES;
	if (use == PAGE_USER)
		return ram_window_is_ownerless(map, window, index) ? RAM_OWNERLESS : RAM_USER;
	if (page && page->kind != KIND_OTHER && page->kind < KIND_SLAB)
		return by_kind[page->kind];
	/* A page that has no references, and is no part of a block, is on its way to a free list.
	 */
	return use == PAGE_KERNEL && !references_to(map, window, index) ? RAM_FREE_ON_CPUS :
									  RAM_LOOSE;
}

static int survey_window(void *context, struct ram_window *window)
{
	struct ram_map *map = context;
	int err = 0;

	for (size_t i = 0, pages; i < window->pages.count && !err; i += pages) {
		enum ram_class class = class_of(map, window, i);
		enum page_use use = window->pages.uses[i];

		pages = use == PAGE_FREE ? 1 : ram_window_block(map, window, i);
		map->bytes[class] += (int64_t)(pages * RAM_PAGE_SIZE);
		if (class == RAM_SLAB && use == PAGE_SLAB)
			err = survey_slab(map, window, i, pages);
		else if (class == RAM_LOOSE && use != PAGE_KERNEL_TAIL)
			err = survey_loose(map, window, i, pages);
		else if (class == RAM_OWNERLESS)
			err = give_shape(map, window->first_pfn + i,
					 block_shape(KIND_OWNERLESS, pages));
	}
	return err;
}

static void line_families_up(struct ram_map *map)
{
	struct ram_family *families = map->families;

	families[FAMILY_OF_AREAS].objects = map->area_count;
	families[FAMILY_OF_PERCPU].objects = map->percpu.area_count;
	for (size_t i = 0; i < map->family_count; i++) {
		map->object_count += families[i].objects;
		for (size_t j = 0; j < i; j++) {
			if (families[j].objects <= families[i].objects)
				families[i].position += families[j].objects;
			else
				families[j].position += families[i].objects;
		}
	}
}

int ram_map_survey(struct ram_map *map)
{
	struct kcore *kcore = &map->search->kernel.kcore;
	size_t windows = howmany(kcore_ram_end(kcore), WINDOW_BYTES);
	int err = search_spend(map->search, windows * sizeof(struct ram_page *));

	if (err)
		return err;
	map->windows = calloc(windows, sizeof(struct ram_page *));
	if (!map->windows)
		return -ENOMEM;
	map->base = kcore->ram->address - kcore->ram->physical;
	map->page_count = windows * MAX_WINDOW_PAGES;
	err = add_family(map, (struct ram_family){ DRIVER_PAGES_LABEL });
	if (!err)
		err = add_family(map, (struct ram_family){ VMALLOC_LABEL });
	if (!err)
		err = add_family(map, (struct ram_family){ PERCPU_LABEL });
	if (!err)
		err = ram_percpu_survey(map);
	if (!err)
		err = ram_mappings_survey(map);
	if (!err)
		err = ram_map_visit(map, survey_window, map);
	if (!err)
		line_families_up(map);
	return err;
}

void ram_map_release(struct ram_map *map)
{
	for (size_t i = 0; i < map->page_count / MAX_WINDOW_PAGES; i++)
		free(map->windows[i]);
	free(map->windows);
	free(map->families);
	free(map->shapes);
	free(map->areas);
	ram_percpu_release(&map->percpu);
	hashmap_clear(&map->family_numbers, NULL);
	hashmap_clear(&map->shape_numbers, NULL);
	hashmap_clear(&map->tables, NULL);
}
