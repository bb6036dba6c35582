// SPDX-License-Identifier: GPL-2.0
/*
 * Finds every cache of freed blocks: in the arenas' lists, in the storage of each thread, and in
 * the table of explicit caches. Only a build with statistics has the lists, and a fork empties them
 * of explicit caches. They are the only way to a thread whose storage we do not know.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cache_bins.h"
#include "util/hashmap.h"
#include "word_search.h"

#define MAX_EXPLICIT_CACHES 4094
/* The table has this for a cache that has been flushed, and will be made again when it is used. */
#define FLUSHED_CACHE 1

struct cache_search {
	struct jemalloc *jemalloc;
	/* The keys are the descriptors of the caches that have been read. */
	struct hashmap seen;
};

/* Returns 1 if there is a cache, whether or not it was known, and 0 if there is none. */
static int take_cache(struct cache_search *search, uint64_t descriptor)
{
	struct cache_place place;
	int err;

	if (!cache_locate(search->jemalloc, descriptor, &place))
		return 0;
	if (hashmap_get(&search->seen, descriptor))
		return 1;
	err = hashmap_put(&search->seen, descriptor, search);
	if (!err)
		err = cache_read(search->jemalloc, place);
	return err ? err : 1;
}

static int take_list(struct cache_search *search, const struct jemalloc_arena *arena,
		     uint64_t first)
{
	uint64_t at = first;

	do {
		int found = hashmap_get(&search->seen, at) ? 0 : take_cache(search, at);

		if (found < 0)
			return found;
		if (!found) {
			heap_map_doubt(search->jemalloc->map,
				       "arena %u of jemalloc lists a thread cache at %#" PRIx64
				       " that cannot be read",
				       arena->index, at);
			break;
		}
		at = jemalloc_word(search->jemalloc, at + offsetof(struct cache_descriptor, next));
	} while (at != first);
	return 0;
}

/* The heads of an arena's two lists lie side by side, and lead to two parts of the same cache. */
static int search_arena(struct cache_search *search, const struct jemalloc_arena *arena)
{
	struct jemalloc *jemalloc = search->jemalloc;
	struct word_search words;
	uint64_t before = 0;

	word_search_start(&words, jemalloc, arena->start, arena->base_field);
	for (; word_search_next(&words); before = words.value) {
		uint64_t first = words.value, next;

		if (first != cache_from_list_entry(jemalloc, before))
			continue;
		next = jemalloc_word(jemalloc, first + offsetof(struct cache_descriptor, next));
		if (jemalloc_word(jemalloc, next + offsetof(struct cache_descriptor, previous)) ==
		    first)
			return take_list(search, arena, first);
	}
	return 0;
}

/* A thread remembers the leaves that it has used, each after the first address that it covers. */
static bool is_leaf_key(const struct jemalloc *jemalloc, const struct word_search *word)
{
	const struct extent_tree *tree = &jemalloc->tree;

	return word->value % (UINT64_C(1) << tree->levels[tree->height - 2].shift) == 0 &&
	       range_list_find(&jemalloc->bases, jemalloc_word(jemalloc, word->address + WORD));
}

/* Returns 1 if the thread has an arena, and 0 if it has none. */
static int search_thread(struct cache_search *search, const struct stopped_thread *thread)
{
	struct jemalloc *jemalloc = search->jemalloc;
	struct address_range storage =
		process_files_thread_locals(&jemalloc->image->files, thread->regs.thread_pointer);
	struct word_search words;
	bool has_arena = false;
	int result = 0;

	word_search_start(&words, jemalloc, storage.start, storage.end);
	while (result >= 0 && word_search_next(&words)) {
		if (jemalloc_is_arena(jemalloc, words.value)) {
			has_arena = true;
			result =
				take_cache(search, cache_from_arena_field(jemalloc, words.address));
		} else if (is_leaf_key(jemalloc, &words)) {
			result = range_list_add(&jemalloc->map->records, words.address,
						words.address + 2 * WORD);
		}
	}
	return result < 0 ? result : has_arena;
}

static int search_threads(struct cache_search *search)
{
	struct jemalloc *jemalloc = search->jemalloc;
	uint64_t found = 0, expected = 0;

	for (size_t i = 0; i < jemalloc->image->thread_count; i++) {
		int result = search_thread(search, &jemalloc->image->threads[i]);

		if (result < 0)
			return result;
		found += (uint64_t)result;
	}
	/* An arena begins with the number of its threads. */
	for (size_t i = 0; i < jemalloc->arena_count; i++)
		expected += (uint32_t)jemalloc_word(jemalloc, jemalloc->arenas[i].start);
	/* A thread that has turned its cache off is found only by its storage. */
	found = MAX(found, search->seen.count);
	if (found < expected)
		heap_map_doubt(jemalloc->map,
			       "jemalloc serves %" PRIu64
			       " threads, but the caches of only %" PRIu64 " were found",
			       expected, found);
	return 0;
}

/* A slot that is not in use links to another. Anything else shows that this is not the table. */
static int search_table(struct cache_search *search, uint64_t start)
{
	struct address_range table = { start, start + MAX_EXPLICIT_CACHES * WORD };
	struct word_search words;
	int found = 1;

	word_search_start(&words, search->jemalloc, table.start, table.end);
	while (found > 0 && word_search_next(&words)) {
		if (words.value != FLUSHED_CACHE && !range_holds(table, words.value))
			found = take_cache(search,
					   cache_from_handle(search->jemalloc, words.value));
	}
	return MIN(found, 0);
}

static int compare_claims(const void *left, const void *right)
{
	const struct cache_claim *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

int jemalloc_find_caches(struct jemalloc *jemalloc)
{
	struct cache_search search = { jemalloc };
	int err = 0;

	for (size_t i = 0; !err && i < jemalloc->arena_count; i++)
		err = search_arena(&search, &jemalloc->arenas[i]);
	if (!err)
		err = search_threads(&search);
	for (size_t i = 0; !err && i < jemalloc->pointer_count; i++)
		err = search_table(&search, jemalloc->pointers[i].value);
	hashmap_clear(&search.seen, NULL);
	if (jemalloc->claim_count)
		qsort(jemalloc->claims, jemalloc->claim_count, sizeof(*jemalloc->claims),
		      compare_claims);
	return err;
}
