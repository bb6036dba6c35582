// SPDX-License-Identifier: GPL-2.0
/* glibc exports none of these layouts, so each is checked before it is believed. */
#include "glibc_arena.h"

#include <unistd.h>

#define WORD sizeof(uint64_t)
#define BIN_SIZE (2 * WORD)
#define BINS 127
/* The bins of the largest sizes are seldom all in use. */
#define MIN_EMPTY_BINS 4
/* An arena lies right after the header of its first heap. */
#define MAX_HEAP_HEADER 64
/* An arena has a lock and, until 2.42, fast bins before its top. */
#define MAX_ARENA_HEAD 128
/* The bins are followed by a map of them, and then by the link to the next arena. */
#define TOP_TO_NEXT (GLIBC_BINS_SIZE + 2 * WORD)
#define MAX_ARENAS 8192

static bool is_arena(const struct range_list *arenas, uint64_t address)
{
	for (size_t i = 0; i < arenas->count; i++) {
		if (arenas->ranges[i].start == address)
			return true;
	}
	return false;
}

/* The header has the arena, the heap before this one, the size in use and the size mapped. */
uint64_t glibc_find_heap(const struct memory *memory, const struct range_list *arenas,
			 uint64_t start)
{
	uint64_t arena, previous, used, mapped;

	if (!memory_word(memory, start, &arena) || !memory_word(memory, start + WORD, &previous) ||
	    !memory_word(memory, start + 2 * WORD, &used) ||
	    !memory_word(memory, start + 3 * WORD, &mapped))
		return 0;
	if (!is_arena(arenas, arena) || previous % GLIBC_HEAP_ALIGNMENT ||
	    !previous != (arena - start <= MAX_HEAP_HEADER) || !used || used > mapped ||
	    mapped > GLIBC_HEAP_ALIGNMENT || (used | mapped) % (uint64_t)getpagesize())
		return 0;
	return start + mapped;
}

/* A bin is the two links of a list. In an empty one both point to where a chunk would begin. */
static bool is_empty_bin(const struct memory *memory, uint64_t bin)
{
	uint64_t next, previous;

	return memory_word(memory, bin, &next) && next == bin - BIN_SIZE &&
	       memory_word(memory, bin + WORD, &previous) && previous == next;
}

/* The last bin is never used, so it tells where the array ends. */
static struct address_range find_bins(const struct memory *memory, struct address_range range,
				      int min_empty)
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
	if (empty < min_empty || !range_holds(range, start))
		return (struct address_range){ 0 };
	return (struct address_range){ start, last + BIN_SIZE };
}

struct address_range glibc_find_bins(const struct memory *memory, struct address_range range)
{
	return find_bins(memory, range, MIN_EMPTY_BINS);
}

/*
 * The arenas form a ring. What comes before an arena's top differs between releases, so this tries
 * one `head_size`, and adds nothing unless the ring closes.
 */
static int add_ring(const struct memory *memory, uint64_t top, uint64_t head_size,
		    struct range_list *arenas)
{
	uint64_t first = top - head_size, arena = first;
	size_t before = arenas->count;

	while (arenas->count - before < MAX_ARENAS) {
		if (range_list_add(arenas, arena, arena + head_size + GLIBC_BINS_SIZE))
			return -ENOMEM;
		if (!memory_word(memory, arena + head_size + TOP_TO_NEXT, &arena) || !arena)
			break;
		if (arena == first)
			return 0;
		if (is_arena(arenas, arena))
			break;
	}
	arenas->count = before;
	return 0;
}

/* The globals of a static program are mostly the user's, so its arena is known by its name. */
static struct address_range place_of_main_arena(const struct process_files *files,
						const struct process_file *in)
{
	uint64_t arena;

	if (in->file->role == FILE_LIBC)
		return process_file_globals(in);
	arena = in->is_program && process_file_has_libc(in) ?
			process_files_libc_global(files, "main_arena") :
			0;
	return (struct address_range){ arena, arena ? arena + MAX_ARENA_HEAD + TOP_TO_NEXT : 0 };
}

int glibc_find_arenas(const struct memory *memory, const struct process_files *files,
		      struct range_list *arenas)
{
	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		/* One empty bin is enough here, since the ring confirms it. */
		uint64_t top = find_bins(memory, place_of_main_arena(files, in), 1).start;
		size_t before = arenas->count;

		for (uint64_t head = WORD; top && head <= MAX_ARENA_HEAD && arenas->count == before;
		     head += WORD) {
			if (add_ring(memory, top, head, arenas))
				return -ENOMEM;
		}
	}
	return 0;
}
