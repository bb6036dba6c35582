// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the bins of one cache. Each size class has a bin, which is a stack of freed blocks that
 * grows downwards. The stacks lie side by side in one block, which jemalloc has allocated for
 * itself.
 */
#include "cache_bins.h"

#include <errno.h>
#include <inttypes.h>

#include "util/array.h"
#include "word_search.h"

#define MAX_BINS 255

/*
 * In 5.2 a cache has two words, the small bins, the links, the descriptor, the pointer to its
 * arena, a counter, a byte for each small class, and then the large bins.
 */
#define OLD_HEADER_SIZE (2 * WORD)
#define OLD_LINKS_SIZE (5 * WORD)
#define OLD_DESCRIPTOR_SIZE (4 * WORD)
#define MAX_OLD_STACK_SIZE (64 * KIB)

struct old_bin {
	int32_t low_water;
	uint32_t count;
	uint64_t requests, stack_end;
};

/*
 * In 5.3 a cache has two parts. One has the links, the descriptor and the pointer to the arena, and
 * ends with pointers to the stacks and to the other. That one points back, and has the bins.
 */
#define NEW_LINKS_SIZE (2 * WORD)
#define NEW_DESCRIPTOR_SIZE (3 * WORD)
#define MAX_SLOW_PART_WORDS 64
/* These words come before the first stack and after the last. 5.3.1 has changed the second. */
#define STACKS_START_MARK UINT64_C(0x7a7a7a7a7a7a7a7a)
#define STACKS_END_MARK UINT64_C(0xa7a7a7a7a7a7a7a7)
#define LATER_STACKS_END_MARK (STACKS_START_MARK + 1)

/* The ends of the stack are given by the low bits of their addresses. */
struct new_bin {
	uint64_t head, requests;
	uint16_t low_water, full, empty;
};

#define BIN_SIZE sizeof(struct old_bin)
_Static_assert(BIN_SIZE == sizeof(struct new_bin), "a bin has kept its size");

static uint64_t descriptor_size(const struct jemalloc *jemalloc)
{
	return jemalloc->series == JEMALLOC_5_2 ? OLD_DESCRIPTOR_SIZE : NEW_DESCRIPTOR_SIZE;
}

static uint64_t small_bins_size(const struct jemalloc *jemalloc)
{
	return jemalloc->class_count * BIN_SIZE;
}

uint64_t cache_from_arena_field(const struct jemalloc *jemalloc, uint64_t field)
{
	return field - descriptor_size(jemalloc);
}

uint64_t cache_from_list_entry(const struct jemalloc *jemalloc, uint64_t entry)
{
	if (jemalloc->series == JEMALLOC_5_2)
		return entry + OLD_HEADER_SIZE + small_bins_size(jemalloc) + OLD_LINKS_SIZE;
	return entry + NEW_LINKS_SIZE;
}

uint64_t cache_from_handle(const struct jemalloc *jemalloc, uint64_t handle)
{
	if (jemalloc->series == JEMALLOC_5_3)
		handle = jemalloc_word(jemalloc, handle);
	return cache_from_list_entry(jemalloc, handle);
}

/* Most stacks must follow each other. If a few do not, this is a cache that has been damaged. */
static bool locate_old(const struct jemalloc *jemalloc, uint64_t descriptor,
		       struct cache_place *place)
{
	struct old_bin bins[MAX_SMALL_CLASSES];
	unsigned int adjoining = 0;

	*place = (struct cache_place){ descriptor - OLD_LINKS_SIZE - small_bins_size(jemalloc) };
	if (!memory_image_read(jemalloc->image, place->bins, bins, small_bins_size(jemalloc)))
		return false;
	for (unsigned int i = 1; i < jemalloc->class_count; i++)
		adjoining += bins[i].stack_end > bins[i - 1].stack_end &&
			     bins[i].stack_end - bins[i - 1].stack_end <= MAX_OLD_STACK_SIZE;
	return adjoining > jemalloc->class_count * 3 / 4;
}

static bool locate_new(const struct jemalloc *jemalloc, uint64_t descriptor,
		       struct cache_place *place)
{
	uint64_t slow_part = descriptor - NEW_LINKS_SIZE, before = 0;

	for (size_t i = 0; i < MAX_SLOW_PART_WORDS; i++) {
		uint64_t word =
			jemalloc_word(jemalloc, descriptor + NEW_DESCRIPTOR_SIZE + i * WORD);

		if (word && word % WORD == 0 && jemalloc_word(jemalloc, word) == slow_part) {
			*place = (struct cache_place){ word + WORD, before };
			return true;
		}
		before = word;
	}
	return false;
}

/* A cache that has been destroyed keeps its bins, but has no arena. */
bool cache_locate(const struct jemalloc *jemalloc, uint64_t descriptor, struct cache_place *place)
{
	uint64_t arena = jemalloc_word(jemalloc, descriptor + descriptor_size(jemalloc));

	if (!jemalloc_is_arena(jemalloc, arena))
		return false;
	if (jemalloc->series == JEMALLOC_5_2)
		return locate_old(jemalloc, descriptor, place);
	return locate_new(jemalloc, descriptor, place);
}

static int add_claim(struct jemalloc *jemalloc, uint64_t address, uint32_t size_class)
{
	return ARRAY_PUSH(jemalloc->claims, jemalloc->claim_count, jemalloc->claim_capacity,
			  (struct cache_claim){ address, size_class });
}

static void doubt_cache(struct jemalloc *jemalloc, uint64_t address)
{
	heap_map_doubt(jemalloc->map, "a thread cache of jemalloc is damaged at %#" PRIx64,
		       address);
}

static int claim_slots(struct jemalloc *jemalloc, uint64_t start, uint64_t end, uint32_t size_class)
{
	/* Each claim stands for a word of the image, unless caches overlap. */
	size_t most = memory_image_size(jemalloc->image) / WORD;
	struct word_search search;
	uint64_t size = 0;

	word_search_start(&search, jemalloc, start, end);
	for (; jemalloc->claim_count < most && word_search_next(&search); size += WORD) {
		if (add_claim(jemalloc, search.value, size_class))
			return -ENOMEM;
	}
	if (size != end - start)
		doubt_cache(jemalloc, start);
	return 0;
}

/* With the option "metadata_thp", 5.3.1 keeps the stacks in a base block. */
static int claim_stacks(struct jemalloc *jemalloc, uint64_t address)
{
	if (range_list_find(&jemalloc->bases, address))
		return 0;
	return add_claim(jemalloc, address, INTERNAL_BLOCK);
}

static int read_old(struct jemalloc *jemalloc, uint64_t small_bins)
{
	uint64_t large_bins = small_bins + small_bins_size(jemalloc) + OLD_LINKS_SIZE +
			      OLD_DESCRIPTOR_SIZE + WORD +
			      roundup(sizeof(uint32_t) + jemalloc->class_count, WORD);
	uint64_t at = small_bins, last_end = 0;
	int err = 0;

	for (uint32_t i = 0; !err && i < MAX_BINS; i++, at += BIN_SIZE) {
		struct old_bin bin = { 0 };
		uint64_t room;

		if (i == jemalloc->class_count)
			at = large_bins;
		memory_image_read(jemalloc->image, at, &bin, sizeof(bin));
		/* The classes that are too large to be cached have no stack. */
		if (i >= jemalloc->class_count && !bin.stack_end && !bin.count)
			break;
		room = i ? bin.stack_end - last_end : MAX_OLD_STACK_SIZE;
		if (room > MAX_OLD_STACK_SIZE || bin.count * WORD > room) {
			doubt_cache(jemalloc, at);
			break;
		}
		last_end = bin.stack_end;
		err = claim_slots(jemalloc, last_end - bin.count * WORD, last_end, i);
		if (!err && !i)
			err = claim_stacks(jemalloc, last_end - WORD);
	}
	return err ? err : range_list_add(&jemalloc->map->records, small_bins, at);
}

static bool is_end_mark(uint64_t word)
{
	return word == STACKS_END_MARK || word == LATER_STACKS_END_MARK;
}

static int read_new(struct jemalloc *jemalloc, struct cache_place place)
{
	uint64_t at = place.bins, start = place.stacks + WORD;
	int err;

	if (jemalloc_word(jemalloc, place.stacks) != STACKS_START_MARK) {
		doubt_cache(jemalloc, place.stacks);
		return 0;
	}
	err = claim_stacks(jemalloc, place.stacks);
	for (uint32_t i = 0; !err && !is_end_mark(jemalloc_word(jemalloc, start));
	     i++, at += BIN_SIZE) {
		struct new_bin bin = { 0 };
		uint64_t full, end;

		memory_image_read(jemalloc->image, at, &bin, sizeof(bin));
		/* A bin that is turned off has a stack of no size, which may be anywhere. */
		if (i < MAX_BINS && bin.head && bin.full == bin.empty &&
		    (uint16_t)bin.head == bin.empty && bin.head - start > UINT16_MAX)
			continue;
		full = start + (uint16_t)(bin.full - start);
		end = start + (uint16_t)(bin.empty - start);
		if (i >= MAX_BINS || bin.head < full || bin.head > end) {
			doubt_cache(jemalloc, at);
			break;
		}
		/* Below `full` lie freed blocks that are held back, to catch a later use. */
		err = claim_slots(jemalloc, start, full, i);
		if (!err)
			err = claim_slots(jemalloc, bin.head, end, i);
		start = end;
	}
	return err ? err : range_list_add(&jemalloc->map->records, place.bins - WORD, at);
}

int cache_read(struct jemalloc *jemalloc, struct cache_place place)
{
	if (jemalloc->series == JEMALLOC_5_2)
		return read_old(jemalloc, place.bins);
	return read_new(jemalloc, place);
}
