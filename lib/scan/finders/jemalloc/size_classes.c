// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the size classes, which depend on the build. From 5.2 on, jemalloc fills in a table of the
 * small ones when it starts. The large ones follow from the size of a page.
 */
#include "word_search.h"

#define SMALLEST_CLASS 8
#define MAX_SHARDS 64
#define MAX_SLAB_SIZE (64 * MIB)
/* The size doubles every four classes, and the first large class has four pages. */
#define CLASSES_PER_DOUBLING 4

/* How a row of the table begins. The shape of the bitmap follows, at greater length if a tree. */
struct class_row {
	struct small_class class;
	uint64_t bitmap_bits;
};

#define MIN_ROW_SIZE (sizeof(struct class_row) + WORD)
#define MAX_ROW_SIZE 128

static bool read_row(const struct jemalloc *jemalloc, uint64_t address, struct small_class *class)
{
	struct class_row row;

	if (!memory_image_read(jemalloc->image, address, &row, sizeof(row)))
		return false;
	*class = row.class;
	return class->region_size && class->region_size % SMALLEST_CLASS == 0 &&
	       class->slab_size <= MAX_SLAB_SIZE && class->slab_size % MIN_JEMALLOC_PAGE == 0 &&
	       class->region_count == class->slab_size / class->region_size &&
	       class->region_count && class->region_count <= MAX_SLAB_REGIONS &&
	       class->region_count == row.bitmap_bits && class->shard_count &&
	       class->shard_count <= MAX_SHARDS;
}

static bool read_table(struct jemalloc *jemalloc, uint64_t address, size_t row_size)
{
	struct small_class *classes = jemalloc->classes;
	unsigned int count = 0;
	uint64_t page;

	while (count < MAX_SMALL_CLASSES &&
	       read_row(jemalloc, address + count * row_size, &classes[count]) &&
	       (!count || classes[count].region_size > classes[count - 1].region_size))
		count++;
	if (!count)
		return false;
	/* The last small class has three and a half pages. */
	page = classes[count - 1].region_size * 2 / 7;
	jemalloc->class_count = count;
	jemalloc->page_size = page;
	return page >= MIN_JEMALLOC_PAGE && page <= MAX_JEMALLOC_PAGE && powerof2(page);
}

bool jemalloc_find_classes(struct jemalloc *jemalloc)
{
	struct word_search search;
	struct small_class first;

	word_search_start(&search, jemalloc, jemalloc->globals.start, jemalloc->globals.end);
	while (word_search_next(&search)) {
		if (search.value != SMALLEST_CLASS || !read_row(jemalloc, search.address, &first))
			continue;
		for (size_t size = MIN_ROW_SIZE; size <= MAX_ROW_SIZE; size += WORD) {
			if (read_table(jemalloc, search.address, size))
				return true;
		}
	}
	return false;
}

uint64_t jemalloc_class_size(const struct jemalloc *jemalloc, unsigned int size_class)
{
	unsigned int large = size_class - jemalloc->class_count;

	if (size_class < jemalloc->class_count)
		return jemalloc->classes[size_class].region_size;
	return (CLASSES_PER_DOUBLING + large % CLASSES_PER_DOUBLING) * jemalloc->page_size
	       << large / CLASSES_PER_DOUBLING;
}
