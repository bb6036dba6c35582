// SPDX-License-Identifier: GPL-2.0
/* A search works on a copy of each page, since the next read of the image may end an extent. */
#include "word_search.h"

#include <string.h>

void word_search_start(struct word_search *search, struct jemalloc *jemalloc, uint64_t start,
		       uint64_t end)
{
	search->jemalloc = jemalloc;
	search->rest = (struct address_range){ roundup(start, WORD), end & -WORD };
	search->next = search->count = 0;
}

bool word_search_refill(struct word_search *search)
{
	struct jemalloc *jemalloc = search->jemalloc;
	struct memory memory = memory_image_memory(jemalloc->image);
	struct extent extent;
	size_t size;

	if (!memory_next(&memory, &search->rest.start, search->rest.end, &extent))
		return false;
	size = MIN(extent.end - extent.start, sizeof(search->copy));
	if (size > jemalloc->budget) {
		heap_map_doubt(jemalloc->map, "the records of jemalloc lead in a circle");
		return false;
	}
	jemalloc->budget -= size;
	memcpy(search->copy, extent.bytes, size);
	search->copy_address = extent.start;
	search->rest.start = extent.start + size;
	search->next = 0;
	search->count = size / WORD;
	return true;
}
