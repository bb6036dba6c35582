/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Recognises glibc's heaps and bins in a few reads. The search for a runtime's blocks needs that,
 * since it has no image and does not stop the process.
 */
#pragma once

#include "scan/image/process_files.h"
#include "scan/mark.h"
#include "util/units.h"

/* The arenas of threads are made of heaps that start at multiples of this. */
#define GLIBC_HEAP_ALIGNMENT (64 * MIB)

/* From an arena's pointer to its top chunk to the end of its bins. */
#define GLIBC_BINS_SIZE 2048

/*
 * Lists the arenas, each from its start to the end of its bins. There are none unless the process
 * has glibc, and has used its allocator.
 */
int glibc_find_arenas(const struct memory *memory, const struct process_files *files,
		      struct range_list *arenas);
/* If a heap of one of these arenas starts at an address, returns its end; else 0. */
uint64_t glibc_find_heap(const struct memory *memory, const struct range_list *arenas,
			 uint64_t start);

/*
 * Finds the bins of an arena in a range, with the pointers to the top chunk and to the last
 * remainder, which is often stale. The result is empty if there are none.
 */
struct address_range glibc_find_bins(const struct memory *memory, struct address_range range);

/* Whether a pointer is to the header of the next chunk, which overlaps a block's last word. */
static inline bool glibc_is_next_chunk(uint64_t address, uint64_t size, uint64_t pointer)
{
	return pointer != address && pointer % 16 == 0 &&
	       pointer + 8 == address + (size + 7) / 8 * 8;
}
