// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the blocks of jemalloc 5.2 and 5.3, with no symbols. The search starts from the globals of
 * a file that has jemalloc's code, and everything that it reads there is checked against the rest.
 */
#include <stdlib.h>

#include "scan/finders/finders.h"
#include "scan/image/loaded_allocators.h"
#include "util/str.h"
#include "word_search.h"

#define ALLOCATOR "jemalloc"
/* Every release of jemalloc takes its metadata from memory that is aligned at least so. */
#define METADATA_ALIGNMENT (2 * MIB)
/* A sound heap is searched a few times at most, even if all of it is metadata. */
#define BUDGET_IN_IMAGES 16

/*
 * Tells whether a release that we cannot read has started, and so may have blocks. Some libraries
 * only define a function of jemalloc's, for a process that has none. They lack its messages.
 */
static bool seems_to_have_started(struct jemalloc *jemalloc, const struct elf_file *code)
{
	const struct memory_image *image = jemalloc->image;
	struct word_search search;

	if (!elf_file_mentions(code, "<jemalloc>"))
		return false;
	word_search_start(&search, jemalloc, jemalloc->globals.start, jemalloc->globals.end);
	while (word_search_next(&search)) {
		uint64_t start = search.value & -METADATA_ALIGNMENT;
		const struct region *region = memory_image_region(image, search.value);

		if (region && region->start <= start &&
		    !(region->traits & (REGION_BREAK | REGION_STACK)) &&
		    memory_image_run(image, start) && !process_files_at(&image->files, start))
			return true;
	}
	return false;
}

static int read_heap(struct jemalloc *jemalloc)
{
	const struct extent_tree *tree = &jemalloc->tree;
	struct range_list *records = &jemalloc->map->records;
	int err = range_list_add(records, tree->root, tree->root + (WORD << tree->levels[0].bits));

	jemalloc_find_padding(jemalloc);
	if (!err)
		err = jemalloc_find_caches(jemalloc);
	if (!err)
		err = jemalloc_read_extents(jemalloc);
	if (!err)
		jemalloc_check_arenas(jemalloc);
	range_list_merge(records);
	return err;
}

static int read_instance(struct jemalloc *jemalloc, const struct elf_file *code)
{
	bool has_classes = jemalloc_find_classes(jemalloc);
	int err = has_classes ? jemalloc_find_bases(jemalloc) : 0;

	if (!err)
		err = jemalloc_find_arenas(jemalloc);
	if (err)
		return err;
	if (jemalloc->bases.count && jemalloc_find_tree(jemalloc))
		return read_heap(jemalloc);
	/* Without thread caches, a jemalloc that has never been used has nothing in its tree. */
	if (jemalloc->arena_count == 1 && jemalloc->bases.count == 1) {
		jemalloc_check_arenas(jemalloc);
	} else if (has_classes || seems_to_have_started(jemalloc, code)) {
		jemalloc->map->has_other_allocator = true;
		heap_map_doubt(jemalloc->map,
			       "the records of jemalloc are damaged, or are not those "
			       "of a release from 5.2 to 5.3");
	}
	return 0;
}

/* Leaves the map empty if this copy of jemalloc has never been used. */
static int find_in_file(struct memory_image *image, const struct process_file *in,
			struct heap_map *map)
{
	struct jemalloc jemalloc = { image, map, process_file_globals(in),
				     BUDGET_IN_IMAGES * memory_image_size(image) };
	int err = read_instance(&jemalloc, in->file->code);

	if (jemalloc.has_been_used || map->doubt[0]) {
		map->allocator = ALLOCATOR;
	} else {
		map->heaps.count = map->records.count = 0;
		map->totals = (struct heap_totals){ 0 };
	}
	range_list_release(&jemalloc.bases);
	free(jemalloc.pointers);
	free(jemalloc.arenas);
	free(jemalloc.claims);
	return err;
}

int jemalloc_find_blocks(void *context UNUSED, struct memory_image *image, struct heap_map *map)
{
	int err = 0;

	for (size_t i = 0; !err && i < image->files.count; i++) {
		const struct process_file *in = &image->files.files[i];
		struct heap_map other = { 0 };

		if (!str_equal(loaded_file_allocator(in->file), ALLOCATOR))
			continue;
		err = find_in_file(image, in, map->allocator ? &other : map);
		if (other.allocator)
			heap_map_doubt(map, "the process uses two copies of jemalloc, and only the "
					    "blocks of one are counted");
		heap_map_release(&other);
	}
	return err;
}
