// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the blocks that jemalloc cuts its metadata from. Each arena has a chain of them, from the
 * newest to the oldest, which holds the arena itself. A process may have two copies of jemalloc, so
 * a chain counts only if the globals of this copy point into its oldest block.
 */
#include <errno.h>
#include <stdlib.h>

#include "extent_record.h"
#include "scan/finders/finders.h"
#include "util/array.h"
#include "word_search.h"

#define BASE_ALIGNMENT (2 * MIB)
/* Each block of a chain is larger than the one before, so no chain is longer. */
#define MAX_CHAIN 128

/* How a block begins. The record is of the part that has not been handed out. */
struct base_header {
	uint64_t size, older;
	struct jemalloc_extent unused;
};

/* That record has these bits below its class. They tell the series. */
static const uint64_t unused_bits[] = {
	[JEMALLOC_5_2] = 0xe000 | ARENA_MASK,
	[JEMALLOC_5_3] = 0xa000 | ARENA_MASK,
};

static bool read_header(struct memory_image *image, uint64_t start, struct base_header *header)
{
	return memory_image_read(image, start, header, sizeof(*header)) && header->size &&
	       (header->size | header->older) % BASE_ALIGNMENT == 0 &&
	       start + header->size > start && header->unused.size < header->size &&
	       header->unused.address + header->unused.size == start + header->size &&
	       memory_image_region(image, start + header->size - 1);
}

bool jemalloc_may_have_started(struct memory_image *image)
{
	struct base_header header;

	for (const struct page_run *run = image->runs; run < image->runs + image->run_count;
	     run++) {
		for (uint64_t at = roundup(run->start, BASE_ALIGNMENT); at < run->end;
		     at += BASE_ALIGNMENT) {
			if (read_header(image, at, &header))
				return true;
		}
	}
	return false;
}

static int list_blocks(const struct jemalloc *jemalloc, struct range_list *blocks)
{
	const struct memory_image *image = jemalloc->image;
	struct base_header header;
	uint64_t at = 0;

	for (size_t i = 0; i < image->run_count; i++) {
		at = MAX(at, roundup(image->runs[i].start, BASE_ALIGNMENT));
		while (at >= image->runs[i].start && at < image->runs[i].end) {
			if (!read_header(jemalloc->image, at, &header))
				header.size = BASE_ALIGNMENT;
			else if (range_list_add(blocks, at, at + header.size))
				return -ENOMEM;
			at += header.size;
		}
	}
	return 0;
}

static int list_pointers(struct jemalloc *jemalloc, const struct range_list *blocks,
			 bool *is_pointed_to)
{
	struct word_search search;

	word_search_start(&search, jemalloc, jemalloc->globals.start, jemalloc->globals.end);
	while (word_search_next(&search)) {
		const struct address_range *block =
			search.value % CACHE_LINE ? NULL : range_list_find(blocks, search.value);

		if (!block)
			continue;
		is_pointed_to[block - blocks->ranges] = true;
		if (ARRAY_PUSH(jemalloc->pointers, jemalloc->pointer_count,
			       jemalloc->pointer_capacity,
			       (struct metadata_pointer){ search.address, search.value }))
			return -ENOMEM;
	}
	return 0;
}

/* Returns the index of the oldest block that a chain can be followed to. */
static size_t find_oldest(const struct jemalloc *jemalloc, const struct range_list *blocks,
			  size_t index)
{
	for (int i = 0; i < MAX_CHAIN; i++) {
		uint64_t field = blocks->ranges[index].start + offsetof(struct base_header, older);
		const struct address_range *older =
			range_list_find(blocks, jemalloc_word(jemalloc, field));

		if (!older)
			break;
		index = (size_t)(older - blocks->ranges);
	}
	return index;
}

static bool read_series(struct jemalloc *jemalloc, uint64_t start)
{
	uint64_t bits = jemalloc_word(jemalloc, start + offsetof(struct base_header, unused.bits));

	for (enum jemalloc_series series = 0; series < ARRAY_SIZE(unused_bits); series++) {
		if (bits % (UINT64_C(1) << extent_class_shift(series)) == unused_bits[series]) {
			jemalloc->series = series;
			jemalloc->no_class =
				extent_class(jemalloc, &(struct jemalloc_extent){ bits });
			return true;
		}
	}
	return false;
}

static int keep_own_blocks(struct jemalloc *jemalloc, const struct range_list *blocks)
{
	bool *is_pointed_to = calloc(blocks->count, sizeof(*is_pointed_to));
	int err = is_pointed_to ? list_pointers(jemalloc, blocks, is_pointed_to) : -ENOMEM;

	for (size_t i = 0; !err && i < blocks->count; i++) {
		struct address_range block = blocks->ranges[i];

		if (is_pointed_to[find_oldest(jemalloc, blocks, i)] &&
		    read_series(jemalloc, block.start))
			err = range_list_add(&jemalloc->bases, block.start, block.end);
	}
	free(is_pointed_to);
	return err;
}

int jemalloc_find_bases(struct jemalloc *jemalloc)
{
	struct range_list blocks = { 0 };
	int err = list_blocks(jemalloc, &blocks);

	if (!err && blocks.count)
		err = keep_own_blocks(jemalloc, &blocks);
	range_list_release(&blocks);
	return err;
}
