// SPDX-License-Identifier: GPL-2.0
/* Asks each allocator's finder in turn, since a process may use several allocators at once. */
#include "allocators/allocator_api.h"
#include "finders.h"
#include "scan/image/loaded_allocators.h"
#include "util/base.h"

/* The allocator that comes first gives the map its name. A program that has another uses that. */
static int (*const finders[])(void *context, struct memory_image *image, struct heap_map *map) = {
	jemalloc_find_blocks,
	glibc_find_blocks,
};

static int add_findings(struct heap_map *map, const struct heap_map *more)
{
	int err = range_list_append(&map->heaps, &more->heaps);

	if (!err)
		err = range_list_append(&map->records, &more->records);
	/* Of two samples at different rates, that of the first allocator is kept. */
	if (map->sample_shift == more->sample_shift)
		heap_map_merge_blocks(map, more);
	else if (!map->sample_shift)
		heap_map_doubt(map, "there is too little memory for the blocks of %s",
			       more->allocator);
	map->totals.blocks += more->totals.blocks;
	map->totals.bytes += more->totals.bytes;
	map->totals.written += more->totals.written;
	map->totals.headers += more->totals.headers;
	if (more->doubt[0])
		heap_map_doubt(map, "%s", more->doubt);
	return err;
}

static int run_finder(size_t index, struct memory_image *image, struct heap_map *map)
{
	struct heap_map more = { 0 };
	int err;

	if (!map->allocator)
		return finders[index](NULL, image, map);
	err = heap_map_reset(&more, map->block_capacity - map->block_count);
	if (!err)
		err = finders[index](NULL, image, &more);
	if (!err)
		err = add_findings(map, &more);
	heap_map_release(&more);
	return err;
}

/* Some allocators are linked in and never used, and then have made no mapping of their own. */
static bool has_foreign_mapping(const struct memory_image *image, const struct heap_map *map,
				uint64_t least_size)
{
	for (size_t i = 0; i < image->region_count; i++) {
		const struct region *region = &image->regions[i];

		if (region->written && region->end - region->start >= least_size &&
		    !(region->traits & REGION_SHARED) &&
		    !range_list_find(&map->heaps, region->start))
			return true;
	}
	return false;
}

/* Returns the name of an allocator that is in use, and that no finder can read; or NULL. */
static const char *find_other_allocator(const struct memory_image *image,
					const struct heap_map *map)
{
	static const char *const others[] = { "tcmalloc", "mimalloc" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (allocator_is_loaded(&image->files, others[i]) &&
		    has_foreign_mapping(image, map, heap_first_mapping(others[i])))
			return others[i];
	}
	for (size_t i = 0; i < image->files.count; i++) {
		const char *path = image->files.files[i].file->module->path;

		if (file_has_traits(path, FILE_OF_MUSL))
			return "musl";
		if (file_has_traits(path, FILE_IS_SANITIZER))
			return "a sanitizer";
	}
	return NULL;
}

int allocator_read_records(struct memory_image *image, struct heap_map *map)
{
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(finders); i++)
		err = run_finder(i, image, map);
	range_list_merge(&map->heaps);
	range_list_merge(&map->records);
	return err;
}

int allocator_find_blocks(void *context UNUSED, struct memory_image *image, struct heap_map *map)
{
	int err = allocator_read_records(image, map);
	const char *other = find_other_allocator(image, map);

	map->has_other_allocator |= other || !map->allocator;
	if (other) {
		map->allocator = other;
		heap_map_doubt(map, "the blocks come from %s, whose records we cannot read", other);
	} else if (!map->allocator) {
		heap_map_doubt(map, "no heap of glibc's or of jemalloc 5 was found");
	}
	return err;
}
