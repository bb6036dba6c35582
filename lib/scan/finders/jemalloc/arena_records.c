// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the arenas, and checks the totals that they keep. An arena lies in the oldest block of its
 * base. Its size depends on the build, so its fields are found from its pointer to that base, which
 * comes near its end.
 */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "util/array.h"
#include "util/search.h"
#include "word_search.h"

/* A base's own record lies this near to the start of its oldest block, and the arena this near. */
#define MAX_BASE_OFFSET (4 * KIB)
#define MAX_ARENA_OFFSET (1 * MIB)
/* A base begins with the arena's index and its hooks, which may lie in a block of the program's. */
#define BASE_HOOKS_SIZE (4 * WORD)

/* A lock has its statistics and a flag beside the mutex. */
#define LOCK_SIZE (CACHE_LINE + sizeof(pthread_mutex_t) + WORD)

/* How the statistics of a bin begin. A build without statistics leaves them zero. */
struct bin_statistics {
	uint64_t allocations, frees, requests, regions;
};

/* In 5.2 an arena points to its bins, in which three words lie between lock and statistics. */
#define OLD_BIN_STATISTICS (LOCK_SIZE + 3 * WORD)
/* In 5.3 the bins end the arena, and the statistics follow the lock. */
#define NEW_BIN_SIZE (LOCK_SIZE + 14 * WORD)
/* From 5.3.1 on, a name of this size comes before the bins, which start on a cache line. */
#define ARENA_NAME_SIZE 32

static uint64_t after_creation_time(const struct jemalloc_arena *arena)
{
	return arena->base_field + 2 * WORD;
}

/* In 5.2 the field follows the pointers to the bins. In 5.3 it follows a copy, and the index. */
static bool is_base_field(const struct jemalloc *jemalloc, struct address_range block,
			  uint64_t address, uint64_t base)
{
	uint64_t before = jemalloc_word(jemalloc, address - WORD);
	uint64_t earlier = jemalloc_word(jemalloc, address - 2 * WORD);

	if (jemalloc->series == JEMALLOC_5_2)
		return address < earlier && earlier < before && before < block.end;
	/* A cache line may be filled up between the copy and the index. */
	for (uint64_t back = 3 * WORD; !earlier && back <= 2 * CACHE_LINE; back += WORD)
		earlier = jemalloc_word(jemalloc, address - back);
	return earlier == base && (uint32_t)before == (uint32_t)jemalloc_word(jemalloc, base);
}

/* The globals have a table of the arenas, and no pointer to a later part of one. */
static uint64_t find_start(const struct jemalloc *jemalloc, uint64_t base, uint64_t base_field)
{
	uint64_t start = 0;

	for (size_t i = 0; i < jemalloc->pointer_count; i++) {
		uint64_t value = jemalloc->pointers[i].value;

		if (base < value && value < base_field)
			start = MAX(start, value);
	}
	return start;
}

/* A program may rename its arenas, but hardly all of those that jemalloc has made by itself. */
static bool has_default_name(const struct jemalloc *jemalloc, const struct jemalloc_arena *arena)
{
	static const char prefix[] = "auto_";
	char name[sizeof(prefix) - 1];

	return memory_image_read(jemalloc->image, after_creation_time(arena), name, sizeof(name)) &&
	       !memcmp(name, prefix, sizeof(name));
}

/* Returns the address of the base, or 0 if the block has no arena. */
static uint64_t find_arena(struct jemalloc *jemalloc, struct address_range block,
			   struct jemalloc_arena *arena)
{
	struct word_search search;

	/* Every block but the oldest has a pointer to an older one in its second word. */
	if (jemalloc_word(jemalloc, block.start + WORD))
		return 0;
	word_search_start(&search, jemalloc, block.start, block.start + MAX_ARENA_OFFSET);
	while (word_search_next(&search)) {
		uint64_t base = search.value;

		if (base - block.start >= MAX_BASE_OFFSET ||
		    !is_base_field(jemalloc, block, search.address, base))
			continue;
		*arena = (struct jemalloc_arena){ (uint32_t)jemalloc_word(jemalloc, base),
						  find_start(jemalloc, base, search.address),
						  search.address };
		return arena->start && arena->index < ARENA_MASK ? base : 0;
	}
	return 0;
}

int jemalloc_find_arenas(struct jemalloc *jemalloc)
{
	struct range_list *records = &jemalloc->map->records;

	for (size_t i = 0; i < jemalloc->bases.count; i++) {
		struct address_range block = jemalloc->bases.ranges[i];
		struct jemalloc_arena arena;
		uint64_t base = jemalloc->arena_count < ARENA_MASK ?
					find_arena(jemalloc, block, &arena) :
					0;

		if (base && (range_list_add(records, block.start, base) ||
			     ARRAY_PUSH(jemalloc->arenas, jemalloc->arena_count,
					jemalloc->arena_capacity, arena)))
			return -ENOMEM;
		if (range_list_add(records, base ? base + BASE_HOOKS_SIZE : block.start, block.end))
			return -ENOMEM;
		jemalloc->has_named_arenas |= base && has_default_name(jemalloc, &arena);
	}
	return 0;
}

bool jemalloc_is_arena(const struct jemalloc *jemalloc, uint64_t address)
{
	size_t at = SEARCH_FIRST(i, jemalloc->arena_count, jemalloc->arenas[i].start >= address);

	return at < jemalloc->arena_count && jemalloc->arenas[at].start == address;
}

/*
 * In 5.3 the count follows a pointer to a global. In 5.2 nothing marks its place, so we can only
 * ask that some word of the arena agree.
 */
static bool has_active_pages(struct jemalloc *jemalloc, const struct jemalloc_arena *arena)
{
	struct word_search search;

	if (jemalloc->series == JEMALLOC_5_2 && !arena->active_pages)
		return true;
	word_search_start(&search, jemalloc, arena->start, arena->base_field);
	while (word_search_next(&search)) {
		uint64_t count = search.value;

		if (jemalloc->series == JEMALLOC_5_3) {
			if (!range_holds(jemalloc->globals, search.value))
				continue;
			count = jemalloc_word(jemalloc, search.address + WORD);
		}
		if (count == arena->active_pages)
			return true;
	}
	return false;
}

/* Tells where the statistics of the shards of a class are, one after the other. */
struct bin_cursor {
	uint64_t statistics, stride;
};

static struct bin_cursor first_bin(const struct jemalloc *jemalloc,
				   const struct jemalloc_arena *arena)
{
	uint64_t after_time = after_creation_time(arena);

	if (jemalloc->series == JEMALLOC_5_2) {
		uint64_t table = arena->base_field - jemalloc->class_count * WORD;
		uint64_t first = jemalloc_word(jemalloc, table);
		uint64_t second = jemalloc_word(jemalloc, table + WORD);

		return (struct bin_cursor){ first + OLD_BIN_STATISTICS,
					    (second - first) / jemalloc->classes[0].shard_count };
	}
	if (jemalloc->has_named_arenas)
		after_time = roundup(after_time + ARENA_NAME_SIZE, CACHE_LINE);
	return (struct bin_cursor){ after_time + LOCK_SIZE, NEW_BIN_SIZE };
}

/* Returns false if the build keeps no statistics, or the arena has never had a small block. */
static bool read_bins(const struct jemalloc *jemalloc, struct bin_cursor bin, uint64_t *regions)
{
	bool has_statistics = false;

	for (unsigned int i = 0; i < jemalloc->class_count; i++) {
		for (uint32_t shard = 0; shard < jemalloc->classes[i].shard_count; shard++) {
			struct bin_statistics statistics = { 0 };

			memory_image_read(jemalloc->image, bin.statistics, &statistics,
					  sizeof(statistics));
			has_statistics |= statistics.allocations || statistics.regions;
			regions[i] += statistics.regions;
			bin.statistics += bin.stride;
		}
	}
	return has_statistics;
}

static void check_bins(struct jemalloc *jemalloc, const struct jemalloc_arena *arena)
{
	uint64_t regions[MAX_SMALL_CLASSES] = { 0 };

	if (!read_bins(jemalloc, first_bin(jemalloc, arena), regions))
		return;
	for (unsigned int i = 0; i < jemalloc->class_count; i++) {
		if (regions[i] != arena->regions[i])
			heap_map_doubt(jemalloc->map,
				       "arena %u of jemalloc counts %" PRIu64 " blocks of %" PRIu64
				       " bytes, but its slabs have %" PRIu64,
				       arena->index, regions[i], jemalloc->classes[i].region_size,
				       arena->regions[i]);
	}
}

void jemalloc_check_arenas(struct jemalloc *jemalloc)
{
	for (size_t i = 0; i < jemalloc->arena_count; i++) {
		const struct jemalloc_arena *arena = &jemalloc->arenas[i];

		if (!has_active_pages(jemalloc, arena))
			heap_map_doubt(jemalloc->map,
				       "the extents of arena %u of jemalloc have %" PRIu64
				       " active pages, which is not what the arena counts",
				       arena->index, arena->active_pages);
		check_bins(jemalloc, arena);
	}
}
