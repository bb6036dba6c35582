/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the parts of the finder for glibc share.
 *
 * glibc exports none of its layouts, and distributions move changes between releases. So each
 * layout is told by its content, and never by a version. Any word of the image may be wrong.
 */
#pragma once

#include <string.h>

#include "chunk_set.h"
#include "scan/image/heap_map.h"
#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
/* Every size of a page is a multiple of this, so the finder need not know the target's. */
#define MIN_PAGE (4 * KIB)

/* A chunk starts with two words of sizes, and the program's block follows them. */
#define CHUNK_HEADER (2 * WORD)
#define CHUNK_ALIGNMENT (2 * WORD)
#define MIN_CHUNK (4 * WORD)

enum chunk_flag {
	PREV_INUSE = 1,
	IS_MMAPPED = 2,
	NON_MAIN_ARENA = 4,
	CHUNK_FLAGS = 7,
};

struct malloc_chunk {
	/* This is the last word of the chunk before, unless that one is free. */
	uint64_t previous_size;
	uint64_t size_and_flags;
	/* Only a free chunk has links. In a tcache, the second word is a key. */
	uint64_t forward, back;
};

#define FASTBIN_COUNT 10

struct malloc_arena {
	struct address_range record;
	bool is_main, is_contiguous, has_fastbins;
	uint64_t top, system_mem;
	uint64_t fastbins[FASTBIN_COUNT];
	/* This is the sum of link_balance() over its bins. */
	uint64_t bin_balance;
	uint64_t fastbin_bytes;

	/* The walk has found these bytes of the arena. The free ones are in bins or top. */
	struct arena_tally {
		uint64_t bytes, free_bytes, link_balance;
		bool has_top;
	} found;
};

/* Memory that an arena cuts its chunks from. */
struct heap {
	struct malloc_arena *arena;
	uint64_t start, first_chunk, end;
	/* A heap that has shrunk keeps its memory up to here. */
	uint64_t kept_end;
};

/* These are the fields of `mp_` that the finder needs. */
struct malloc_parameters {
	bool is_found;
	uint64_t mapped_count, mapped_bytes;
	uint64_t sbrk_base, huge_page_size, tcache_count;
};

struct glibc_malloc {
	struct memory_image *image;
	struct memory memory;
	struct heap_map *map;
	/* This is -ENOMEM once memory has run out. */
	int failure;
	/* Searches may take this many more steps, which keeps their time linear on any content. */
	uint64_t steps_left;

	/* These are the globals of the file that has the main arena. */
	struct address_range globals;
	struct malloc_parameters parameters;
	/* The main arena comes first. */
	struct malloc_arena *arenas;
	size_t arena_count, arena_capacity;
	/* The heaps are in order of address, and do not overlap. */
	struct heap *heaps;
	size_t heap_count, heap_capacity;

	/* These chunks seem in use, but are in a fastbin or a tcache, or are a tcache. */
	struct chunk_set cached;
	const struct tcache_layout *tcache_layout;
	uint64_t tcache_key;
	bool seeks_orphans;

	/* This is what one sweep over the image has found. */
	struct sweep_tally {
		uint64_t cached_count, mapped_bytes;
	} found;
	/* These are the mappings of the mmapped chunks that it has found. */
	struct range_list mappings;
	/* These words only look like the start of such a mapping. They are in order of address. */
	struct range_list false_mappings;
};

/* arenas.c: finds the arenas and `mp_`. There are no arenas unless glibc's malloc has been used. */
void glibc_read_arenas(struct glibc_malloc *glibc);

/* parameters.c: looks for `mp_` around the main arena, and returns where it is. */
struct address_range glibc_read_parameters(struct glibc_malloc *glibc,
					   const struct malloc_arena *arena,
					   struct address_range globals,
					   struct malloc_parameters *parameters);

/* heaps.c: lists the heaps that the arenas point to. */
void glibc_list_heaps(struct glibc_malloc *glibc);
/* Returns where private memory that starts at an address ends, or `limit` if that comes first. */
uint64_t glibc_private_end(struct glibc_malloc *glibc, uint64_t address, uint64_t limit);

/* free_lists.c: the singly linked lists of fastbins and tcaches. */
struct free_list {
	uint64_t first; /* This is the address of a chunk, or 0. */
	/* A link points this far into the next chunk. */
	uint64_t link_offset;
	uint64_t min_size, max_size;
};

/* Returns the length of a list; or -1 if it is damaged, too long, or has a cached chunk. */
int64_t glibc_list_length(struct glibc_malloc *glibc, const struct free_list *list, int64_t limit);
/* Caches a list's chunks, and returns its length. Stops at any damage, and returns -1. */
int64_t glibc_cache_list(struct glibc_malloc *glibc, const struct free_list *list);
void glibc_cache_fastbins(struct glibc_malloc *glibc);

/* thread_pointers.c: visits the image's threads, and then each thread that has left its storage. */
typedef void thread_pointer_visitor(void *context, uint64_t thread_pointer, bool is_alive);
void glibc_visit_thread_pointers(struct glibc_malloc *glibc, thread_pointer_visitor *visit,
				 void *context);

/* tcaches.c: adds the tcaches that threads point to, and what is in them, to the cached chunks. */
#define MIN_TCACHE_CHUNK 0x250
#define MAX_TCACHE_CHUNK 0x320
void glibc_cache_tcaches(struct glibc_malloc *glibc);
/* Does the same if this chunk proves to be a tcache that no thread points to any longer. */
void glibc_cache_if_orphan(struct glibc_malloc *glibc, uint64_t address, struct malloc_chunk chunk);

/* chunk_walk.c: adds the blocks of a heap. */
void glibc_walk_heap(struct glibc_malloc *glibc, const struct heap *heap);
/* If the main arena has mapped memory at this page, adds its blocks and returns its end; or 0. */
uint64_t glibc_walk_if_main_heap(struct glibc_malloc *glibc, uint64_t page, uint64_t limit);

/* mapped_chunks.c: if a mmapped chunk starts at this page, adds it and returns its end; or 0. */
uint64_t glibc_add_if_mapped_chunk(struct glibc_malloc *glibc, uint64_t page, uint64_t limit);

/*
 * false_mappings.c: if a sweep has found too many mmapped chunks, and glibc's totals tell which,
 * adds those to `false_mappings` and returns true.
 */
bool glibc_find_false_mappings(struct glibc_malloc *glibc);

static inline uint64_t chunk_size(struct malloc_chunk chunk)
{
	return chunk.size_and_flags & ~(uint64_t)CHUNK_FLAGS;
}

/*
 * In sound bins each link forward has a link back, so these terms add up to 0 over all free chunks
 * and the heads of the bins. That checks the bins without following them all over the memory.
 */
static inline uint64_t link_balance(uint64_t address, struct malloc_chunk chunk)
{
	return hash_number(hash_number(address) + chunk.forward) -
	       hash_number(hash_number(chunk.back) + address);
}

/* Memory that was never written reads as 0. */
static inline uint64_t glibc_word(const struct glibc_malloc *glibc, uint64_t address)
{
	uint64_t word;

	return memory_word(&glibc->memory, address, &word) ? word : 0;
}

/* Keeps the extent for the next call. The caller empties it after any other read of the image. */
static inline struct malloc_chunk glibc_chunk_in(const struct glibc_malloc *glibc,
						 struct extent *extent, uint64_t address)
{
	struct malloc_chunk chunk;

	if (address - extent->start >= extent->end - extent->start &&
	    (!glibc->memory.find(glibc->memory.context, address, extent) ||
	     extent->start > address)) {
		*extent = (struct extent){ 0 };
		return (struct malloc_chunk){ 0 };
	}
	memcpy(&chunk, extent->bytes + (address - extent->start), sizeof(chunk));
	return chunk;
}

static inline struct malloc_chunk glibc_chunk(const struct glibc_malloc *glibc, uint64_t address)
{
	struct extent extent = { 0 };

	return glibc_chunk_in(glibc, &extent, address);
}

static inline bool glibc_take_step(struct glibc_malloc *glibc)
{
	if (!glibc->steps_left)
		return false;
	glibc->steps_left--;
	return true;
}

static inline void glibc_add_range(struct glibc_malloc *glibc, struct range_list *list,
				   uint64_t start, uint64_t end)
{
	if (start < end && range_list_add(list, start, end))
		glibc->failure = -ENOMEM;
}
