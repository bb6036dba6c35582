/* SPDX-License-Identifier: GPL-2.0 */
/* The record of an extent, which is a slab, a large block or free memory. */
#pragma once

#include "instance.h"

#define SLAB_BIT (1 << 12)
/* From 5.3 on, this bit marks an extent of the allocator for huge pages. */
#define HPA_BIT (1 << 14)
#define CLASS_BITS 8

enum jemalloc_state {
	EXTENT_ACTIVE,
	EXTENT_DIRTY,
	EXTENT_MUZZY,
	EXTENT_RETAINED,
	/* A free extent has these two states while a thread works on it. */
	EXTENT_IN_TRANSITION,
	EXTENT_MERGING,
};

/* In a slab's record the bitmap follows, with a 1 for each region that is free. */
struct jemalloc_extent {
	uint64_t bits;
	/* A large block may start anywhere in the first page of its extent. */
	uint64_t address;
	/* The bits below the size of a page are a serial number. */
	uint64_t size;
	uint64_t links[5];
};

/* Returns false unless the entry is that of the first page of an extent. */
bool extent_read_record(const struct jemalloc *jemalloc, const struct tree_entry *entry,
			struct jemalloc_extent *record);

/* The state, the size class and the number of free regions follow each other. */
static inline unsigned int extent_state_shift(enum jemalloc_series series)
{
	return series == JEMALLOC_5_2 ? 16 : 17;
}

static inline unsigned int extent_class_shift(enum jemalloc_series series)
{
	return series == JEMALLOC_5_2 ? 18 : 20;
}

static inline unsigned int extent_state(const struct jemalloc *jemalloc,
					const struct jemalloc_extent *record)
{
	uint64_t below_class = (UINT64_C(1) << extent_class_shift(jemalloc->series)) - 1;

	return (record->bits & below_class) >> extent_state_shift(jemalloc->series);
}

static inline unsigned int extent_class(const struct jemalloc *jemalloc,
					const struct jemalloc_extent *record)
{
	return record->bits >> extent_class_shift(jemalloc->series) & ((1 << CLASS_BITS) - 1);
}

/* An extent is also active while it is purged, or while guarded extents are being cut from it. */
static inline bool extent_is_in_use(const struct jemalloc *jemalloc,
				    const struct jemalloc_extent *record)
{
	return extent_state(jemalloc, record) == EXTENT_ACTIVE &&
	       extent_class(jemalloc, record) != jemalloc->no_class;
}

/* The field is just wide enough for a page of the smallest regions. */
static inline unsigned int extent_free_regions(const struct jemalloc *jemalloc,
					       const struct jemalloc_extent *record)
{
	return record->bits >> (extent_class_shift(jemalloc->series) + CLASS_BITS) &
	       (2 * jemalloc->page_size / WORD - 1);
}

static inline struct address_range extent_pages(const struct jemalloc *jemalloc,
						const struct jemalloc_extent *record)
{
	uint64_t start = record->address & -jemalloc->page_size;

	return (struct address_range){ start, start + (record->size & -jemalloc->page_size) };
}
