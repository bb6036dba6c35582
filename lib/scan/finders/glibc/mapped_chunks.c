// SPDX-License-Identifier: GPL-2.0
/*
 * Recognises a chunk that has a mapping of its own. Such chunks are on no list.
 *
 * A mapping starts with a header. memalign() writes a second one further on, whose first word is
 * its offset. Only that one is kept up to date when realloc() resizes or moves the mapping.
 */
#include "glibc_malloc.h"

/* From 2.43 on, this bit of the offset says that the mapping has huge pages. */
#define HAS_HUGE_PAGES 1

struct mapped_chunk {
	uint64_t offset, size;
	/* From 2.43 on, the mapping has room for one more header after the chunk. */
	uint64_t padding;
};

static bool read_header(struct glibc_malloc *glibc, uint64_t page, uint64_t offset,
			struct mapped_chunk *found)
{
	struct malloc_chunk chunk = glibc_chunk(glibc, page + offset);
	uint64_t size = chunk_size(chunk), padding = -(offset + size) % MIN_PAGE;

	if ((chunk.previous_size & ~(uint64_t)HAS_HUGE_PAGES) != offset ||
	    (chunk.size_and_flags & CHUNK_FLAGS) != IS_MMAPPED || size < MIN_CHUNK ||
	    size > MAX_BLOCK_SIZE || (padding && padding != CHUNK_HEADER))
		return false;
	*found = (struct mapped_chunk){ offset, size, padding };
	return true;
}

/* Replaces the first header by the second, if there is one before `end`. */
static void find_aligned(struct glibc_malloc *glibc, uint64_t page, uint64_t end,
			 struct mapped_chunk *found)
{
	uint64_t block = page + CHUNK_HEADER, filler = glibc_word(glibc, block);
	struct extent extent;

	for (uint64_t alignment = MIN_CHUNK; (block = roundup(block, alignment)) < end;
	     alignment *= 2) {
		if (read_header(glibc, page, block - CHUNK_HEADER - page, found))
			return;
		if (alignment > end - page)
			break;
	}
	/*
	 * A mapping that has moved is aligned only to a page. All words before the header are the
	 * same: 0, or what M_PERTURB fills a block with.
	 */
	for (block = page + MIN_PAGE; block < end && glibc_take_step(glibc); block += MIN_PAGE) {
		if (!glibc->memory.find(glibc->memory.context, block - CHUNK_HEADER, &extent))
			return;
		block = MAX(block, extent.start + MIN_PAGE);
		if (block >= end || read_header(glibc, page, block - CHUNK_HEADER - page, found) ||
		    glibc_word(glibc, block - WORD) != filler)
			return;
	}
}

uint64_t glibc_add_if_mapped_chunk(struct glibc_malloc *glibc, uint64_t page, uint64_t limit)
{
	struct mapped_chunk chunk;
	uint64_t length, usable;

	if (!read_header(glibc, page, 0, &chunk) || range_list_find(&glibc->false_mappings, page))
		return 0;
	find_aligned(glibc, page, page + MIN(chunk.size, limit - page), &chunk);
	length = chunk.offset + chunk.size + chunk.padding;
	if (glibc->parameters.is_found && length > glibc->parameters.mapped_bytes)
		return 0;
	if (length > limit - page || glibc_private_end(glibc, page, page + length) != page + length)
		return 0;
	usable = chunk.size - (chunk.padding ? WORD : CHUNK_HEADER);
	if (chunk_set_has(&glibc->cached, page + chunk.offset)) {
		glibc->found.cached_count++;
	} else {
		heap_map_add_block(glibc->map, glibc->image, page + chunk.offset + CHUNK_HEADER,
				   usable);
		glibc->map->totals.headers += CHUNK_HEADER;
	}
	glibc_add_range(glibc, &glibc->map->heaps, page, page + length);
	glibc_add_range(glibc, &glibc->mappings, page, page + length);
	glibc->found.mapped_bytes += length;
	return page + length;
}
