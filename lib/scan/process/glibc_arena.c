/* glibc exports none of these layouts, so each is checked before it is believed. */
#include "glibc_arena.h"

#include <unistd.h>

#include "util/base.h"

#define WORD sizeof(uint64_t)
#define BIN_SIZE (2 * WORD)
#define BINS 127
/* The bins of the largest sizes are seldom all in use. */
#define MIN_EMPTY_BINS 4
/* An arena lies right after the header of its first heap. */
#define MAX_HEAP_HEADER 64
#define ARENA_SIZE 2200
#define PREVIOUS_IN_USE 1
/* From this size on, a free chunk is also on a list of the sizes in its bin. */
#define MIN_LARGE_CHUNK 1024

/* The header has the arena, the heap before this one, the size in use and the size mapped. */
bool glibc_find_heap(const struct memory *memory, uint64_t start, struct glibc_heap *heap)
{
	uint64_t arena, previous, used, mapped;

	if (!memory_word(memory, start, &arena) || !memory_word(memory, start + WORD, &previous) ||
	    !memory_word(memory, start + 2 * WORD, &used) ||
	    !memory_word(memory, start + 3 * WORD, &mapped))
		return false;
	if (arena % GLIBC_HEAP_ALIGNMENT - 1 >= MAX_HEAP_HEADER ||
	    previous % GLIBC_HEAP_ALIGNMENT || !previous != (arena - start <= MAX_HEAP_HEADER) ||
	    !used || used > mapped || mapped > GLIBC_HEAP_ALIGNMENT ||
	    (used | mapped) % (uint64_t)getpagesize())
		return false;
	*heap = (struct glibc_heap){ start + mapped, previous ? 0 : arena + ARENA_SIZE };
	return true;
}

/* Returns the size of a chunk that the next one says is free; else 0. */
static uint64_t size_if_free(const struct memory *memory, uint64_t chunk)
{
	uint64_t size, repeated, next;

	if (!memory_word(memory, chunk + WORD, &size))
		return 0;
	size &= -BIN_SIZE;
	if (!memory_word(memory, chunk + size + WORD, &next) || next & PREVIOUS_IN_USE ||
	    !memory_word(memory, chunk + size, &repeated) || repeated != size)
		return 0;
	return size;
}

/* The links follow the chunk's two words of sizes, in pairs of forward and back. */
size_t glibc_find_links(const struct memory *memory, uint64_t chunk, uint64_t *links)
{
	uint64_t size = size_if_free(memory, chunk), neighbour, back;
	size_t count = 0;

	for (size_t word = 2; size && word < (size < MIN_LARGE_CHUNK ? 4 : 6); word++) {
		if (!memory_word(memory, chunk + word * WORD, &neighbour) ||
		    !memory_word(memory, neighbour + (word ^ 1) * WORD, &back) || back != chunk)
			continue;
		links[count++] = chunk + word * WORD;
		links[count++] = neighbour + (word ^ 1) * WORD;
	}
	return count;
}

/* A bin is the two links of a list. In an empty one both point to where a chunk would begin. */
static bool is_empty_bin(const struct memory *memory, uint64_t bin)
{
	uint64_t next, previous;

	return memory_word(memory, bin, &next) && next == bin - BIN_SIZE &&
	       memory_word(memory, bin + WORD, &previous) && previous == next;
}

/* The last bin is never used, so it tells where the array ends. */
struct address_range glibc_find_bins(const struct memory *memory, struct address_range range)
{
	uint64_t last = 0, start;
	int empty = 0;

	for (uint64_t at = range.start & -WORD; at + BIN_SIZE <= range.end; at += WORD) {
		if (last && at > last + BINS * BIN_SIZE)
			break;
		if (!is_empty_bin(memory, at))
			continue;
		/* Old releases of musl have such lists too, but further apart. */
		if (last && (at - last) % BIN_SIZE)
			return (struct address_range){ 0 };
		last = at;
		empty++;
	}
	start = last - BINS * BIN_SIZE;
	if (empty < MIN_EMPTY_BINS || !range_holds(range, start))
		return (struct address_range){ 0 };
	return (struct address_range){ start, last + BIN_SIZE };
}
