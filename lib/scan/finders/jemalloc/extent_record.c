// SPDX-License-Identifier: GPL-2.0
/* Reads the record of an extent, and checks it against the tree and the mappings. */
#include "extent_record.h"

static bool is_mapped(const struct memory_image *image, struct address_range range)
{
	const struct region *region = memory_image_region(image, range.start);

	return region && (range.end <= region->end || memory_image_region(image, range.end - 1));
}

bool extent_read_record(const struct jemalloc *jemalloc, const struct tree_entry *entry,
			struct jemalloc_extent *record)
{
	struct address_range pages;

	if (!memory_image_read(jemalloc->image, entry->record, record, sizeof(*record)))
		return false;
	pages = extent_pages(jemalloc, record);
	return pages.start == entry->page && pages.start < pages.end &&
	       pages.end - pages.start <= MAX_BLOCK_SIZE && is_mapped(jemalloc->image, pages);
}
