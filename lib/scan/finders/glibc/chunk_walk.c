// SPDX-License-Identifier: GPL-2.0
/*
 * Walks a heap from chunk to chunk, in order of address. A chunk is free if the next one says so.
 *
 * A run of chunks ends in the arena's top, or in fenceposts. The main heap may go on after those,
 * behind memory that someone else has taken with sbrk().
 */
#include <inttypes.h>

#include "glibc_malloc.h"

/* So many sound chunks in a row are taken for the start of a run, or for the end of some damage. */
#define CHAIN_AT_START 1024
#define CHAIN_AFTER_DAMAGE 12
/* The next header is not known before this one has been read, so all that lies ahead is fetched. */
#define PREFETCH_AHEAD (2 * KIB)
#define PREFETCH_LINES 4
#define CACHE_LINE 64

struct walk {
	struct glibc_malloc *glibc;
	struct malloc_arena *arena;
	/* No chunk ends after this. */
	uint64_t limit;
	/* The size of a sound chunk has none of these bits. */
	uint64_t wrong_bits;
};

static struct walk walk_of(struct glibc_malloc *glibc, struct malloc_arena *arena, uint64_t limit)
{
	return (struct walk){ glibc, arena, limit,
			      WORD | IS_MMAPPED | (arena->is_main ? NON_MAIN_ARENA : 0) };
}

/* Tells whether a chunk has a size that leaves room for a top or for fenceposts after it. */
static inline bool is_sound(const struct walk *walk, uint64_t address, struct malloc_chunk chunk)
{
	uint64_t size = chunk_size(chunk), room = walk->limit - address;

	return !(chunk.size_and_flags & walk->wrong_bits) && size >= MIN_CHUNK && size < room &&
	       room - size >= MIN_CHUNK;
}

/*
 * Returns the end of the run if fenceposts start here, or else 0. The main heap has two or three
 * bare headers before the end of a page. Another has one small chunk, and a header with no size.
 */
static uint64_t end_of_fenceposts(const struct walk *walk, uint64_t address,
				  struct malloc_chunk chunk)
{
	uint64_t end = (address | (MIN_PAGE - 1)) + 1;

	if (end > walk->limit || end - address < MIN_CHUNK || end - address > 3 * CHUNK_HEADER)
		return 0;
	if (!walk->arena->is_main) {
		bool is_last =
			end == walk->limit && address + chunk_size(chunk) == end - CHUNK_HEADER;

		return is_last && glibc_word(walk->glibc, end - WORD) == PREV_INUSE ? end : 0;
	}
	for (; address < end; address += CHUNK_HEADER) {
		if (chunk_size(glibc_chunk(walk->glibc, address)) != CHUNK_HEADER)
			return 0;
	}
	return end;
}

static bool starts_chain(const struct walk *walk, uint64_t address, int length)
{
	struct extent extent = { 0 };
	uint64_t size = 0;

	for (int i = 0; i < length; i++, address += size) {
		struct malloc_chunk chunk = glibc_chunk_in(walk->glibc, &extent, address);

		if (!glibc_take_step(walk->glibc) ||
		    (i && !(chunk.size_and_flags & PREV_INUSE) && chunk.previous_size != size))
			return false;
		if (address == walk->arena->top)
			return true;
		if (!is_sound(walk, address, chunk))
			return end_of_fenceposts(walk, address, chunk);
		size = chunk_size(chunk);
	}
	return true;
}

/* Nothing comes before the first chunk of a run, so its first word has never been written. */
static bool may_start_run(struct malloc_chunk chunk)
{
	return !chunk.previous_size && chunk.size_and_flags & PREV_INUSE;
}

/* Returns the first address from `address` on where a chain of chunks starts; or the limit. */
static uint64_t find_chain(const struct walk *walk, uint64_t address, bool is_new_run)
{
	const struct memory *memory = &walk->glibc->memory;
	struct extent extent = { 0 };

	for (; address < walk->limit; address += CHUNK_ALIGNMENT) {
		struct malloc_chunk chunk;

		if (address >= extent.end) {
			if (!memory->find(memory->context, address, &extent) ||
			    extent.start >= walk->limit)
				break;
			address = MAX(address, extent.start);
		}
		chunk = glibc_chunk_in(walk->glibc, &extent, address);
		if (address == walk->arena->top)
			return address;
		if (!is_sound(walk, address, chunk) || (is_new_run && !may_start_run(chunk)))
			continue;
		if (starts_chain(walk, address, is_new_run ? CHAIN_AT_START : CHAIN_AFTER_DAMAGE))
			return address;
		extent = (struct extent){ 0 };
	}
	return walk->limit;
}

static void doubt_chunk(const struct walk *walk, uint64_t address)
{
	heap_map_doubt(walk->glibc->map,
		       "the heap of glibc is corrupt, or is changing, at the chunk 0x%" PRIx64,
		       address);
}

/* This may read the image, and then empties the extent. */
static inline void add_used_chunk(struct glibc_malloc *glibc, uint64_t address,
				  struct malloc_chunk chunk, struct extent *extent)
{
	uint64_t size = chunk_size(chunk);

	if (chunk_set_has(&glibc->cached, address)) {
		glibc->found.cached_count++;
		return;
	}
	heap_map_add_block(glibc->map, glibc->image, address + CHUNK_HEADER, size - WORD);
	glibc->map->totals.headers += WORD;
	if (size - MIN_TCACHE_CHUNK <= MAX_TCACHE_CHUNK - MIN_TCACHE_CHUNK &&
	    glibc->seeks_orphans) {
		glibc_cache_if_orphan(glibc, address, chunk);
		*extent = (struct extent){ 0 };
	}
}

static inline void prefetch_ahead(const struct extent *extent, uint64_t address)
{
	uintptr_t ahead = (uintptr_t)extent->bytes + (address - extent->start) + PREFETCH_AHEAD;

	for (size_t i = 0; i < PREFETCH_LINES; i++)
		prefetch_line((const void *)(ahead + i * CACHE_LINE));
}

/* Takes chunks for as long as the one after them is sound too, and returns where it has stopped. */
static uint64_t take_chunks(const struct walk *walk, uint64_t address)
{
	struct glibc_malloc *glibc = walk->glibc;
	struct malloc_arena *arena = walk->arena;
	struct extent extent = { 0 };
	struct malloc_chunk chunk = glibc_chunk_in(glibc, &extent, address);

	if (address == arena->top || !is_sound(walk, address, chunk))
		return address;
	for (;;) {
		uint64_t size = chunk_size(chunk), after = address + size;
		struct malloc_chunk next = glibc_chunk_in(glibc, &extent, after);
		bool is_last = after == arena->top || !is_sound(walk, after, next);

		prefetch_ahead(&extent, after);
		if (is_last && after != arena->top && !end_of_fenceposts(walk, after, next))
			return address;
		if (next.size_and_flags & PREV_INUSE) {
			add_used_chunk(glibc, address, chunk, &extent);
		} else {
			if (next.previous_size != size)
				doubt_chunk(walk, address);
			arena->found.free_bytes += size;
			arena->found.link_balance += link_balance(address, chunk);
		}
		if (is_last)
			return after;
		address = after;
		chunk = next;
	}
}

/*
 * Either this chunk has a wrong size, or the header after it is damaged, most likely by a write
 * past the end of its block. If the heap goes on inside the chunk, it was the size.
 */
static uint64_t pass_damage(const struct walk *walk, uint64_t address, struct malloc_chunk chunk)
{
	uint64_t resumed = find_chain(walk, address + CHUNK_ALIGNMENT, false);
	bool is_whole = is_sound(walk, address, chunk) && resumed >= address + chunk_size(chunk);
	struct extent extent = { 0 };

	doubt_chunk(walk, is_whole ? address + chunk_size(chunk) : address);
	if (is_whole)
		add_used_chunk(walk->glibc, address, chunk, &extent);
	return resumed;
}

static uint64_t take_top(const struct walk *walk, struct malloc_chunk top)
{
	struct malloc_arena *arena = walk->arena;
	uint64_t size = chunk_size(top), room = walk->limit - arena->top;

	if (size > room || size < MIN_CHUNK || size % CHUNK_ALIGNMENT ||
	    !(top.size_and_flags & PREV_INUSE)) {
		doubt_chunk(walk, arena->top);
		size = MIN(room, MIN_PAGE - arena->top % MIN_PAGE);
	}
	arena->found.free_bytes += size;
	arena->found.has_top = true;
	return arena->top + size;
}

/* Returns the end of the run. */
static uint64_t walk_run(const struct walk *walk, uint64_t address)
{
	while (address < walk->limit) {
		struct malloc_chunk chunk;
		uint64_t end;

		address = take_chunks(walk, address);
		chunk = glibc_chunk(walk->glibc, address);
		if (address == walk->arena->top)
			return take_top(walk, chunk);
		end = end_of_fenceposts(walk, address, chunk);
		if (end)
			return end;
		address = pass_damage(walk, address, chunk);
	}
	return walk->limit;
}

void glibc_walk_heap(struct glibc_malloc *glibc, const struct heap *heap)
{
	struct walk walk = walk_of(glibc, heap->arena, heap->end);
	uint64_t start = heap->start, end = walk_run(&walk, heap->first_chunk);

	while (heap->arena->is_main && !heap->arena->found.has_top) {
		uint64_t next = find_chain(&walk, end, true);

		if (next == walk.limit)
			break;
		glibc_add_range(glibc, &glibc->map->heaps, start, end);
		start = next;
		end = walk_run(&walk, next);
	}
	glibc_add_range(glibc, &glibc->map->heaps, start,
			heap->arena->is_main ? end : heap->kept_end);
	heap->arena->found.bytes += end - heap->start;
}

uint64_t glibc_walk_if_main_heap(struct glibc_malloc *glibc, uint64_t page, uint64_t limit)
{
	struct walk walk = walk_of(glibc, &glibc->arenas[0], limit);
	struct malloc_chunk chunk = glibc_chunk(glibc, page);
	uint64_t end;

	if (!may_start_run(chunk) || !starts_chain(&walk, page, CHAIN_AT_START))
		return 0;
	walk.limit = glibc_private_end(glibc, page, limit);
	if (walk.limit == page)
		return 0;
	end = walk_run(&walk, page);
	glibc_add_range(glibc, &glibc->map->heaps, page, end);
	walk.arena->found.bytes += end - page;
	return end;
}
