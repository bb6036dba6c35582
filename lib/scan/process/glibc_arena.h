/* Recognises glibc's heaps, and its pointers to free chunks, which keep no block alive. */
#pragma once

#include "process_files.h"
#include "scan/mark.h"
#include "util/units.h"

/* The arenas of threads are made of heaps that start at multiples of this. */
#define GLIBC_HEAP_ALIGNMENT (64 * MIB)
/* The most words that glibc_find_links() gives. */
#define GLIBC_MAX_LINKS 8

struct glibc_heap {
	uint64_t end;
	uint64_t arena_end; /* 0 unless this is the first heap of its arena */
};

/* Whether such a heap starts at an address. */
bool glibc_find_heap(const struct memory *memory, uint64_t start, struct glibc_heap *heap);

/* If a chunk is free and in a bin, gives the addresses of the links from it and to it. */
size_t glibc_find_links(const struct memory *memory, uint64_t chunk, uint64_t *links);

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
