/* The pointers of glibc's allocator to its free chunks, which keep no block alive. */
#pragma once

#include "process_files.h"
#include "scan/mark.h"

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
