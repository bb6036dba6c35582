// SPDX-License-Identifier: GPL-2.0
/*
 * The roots that have names are tried first, and last all else that marking took as a root.
 *
 * Memory that is in no block has no known objects. It is cut wherever a root word points into it,
 * and the search takes each piece for an object.
 */
#include "process_holders.h"

#include <stdlib.h>

#include "lost_structures.h"
#include "named_roots.h"
#include "scan/address_filter.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)

enum {
	UNCLAIMED, /* root words that no piece or named root has yet */
	CUTS, /* words that a root word points to */
	POINTERS, /* root words that may point to something */
	HOLDER_WORD_SETS
};

struct holder_search {
	struct named_roots roots;
	struct process_heap *heap;
	struct memory memory;
	struct holders *holders;
	struct word_set words[HOLDER_WORD_SETS];
	const struct page_run *run; /* of the latest look-up; or NULL */
	const char *untraced;
};

static const char *name_global(void *context, uint64_t address, uint64_t *end)
{
	return named_roots_global(&((struct holder_search *)context)->roots, address, end);
}

static const char *name_member(void *context, uint64_t address)
{
	return named_roots_member(&((struct holder_search *)context)->roots, address);
}

/* Returns the run that has the word at an address, and sets that word's number; or NULL. */
static inline const struct page_run *find_word(struct holder_search *search, uint64_t address,
					       size_t *word)
{
	const struct page_run *run = search->run;

	if (!run || address - run->start >= run->end - run->start) {
		run = memory_image_run(&search->heap->image, address);
		if (!run)
			return NULL;
		search->run = run;
	}
	*word = word_set_number(run, address);
	return run;
}

/*
 * Allocators put objects of one word only beside others of that size. So where no such neighbour
 * shows, a pointer to the word after an object's start is to a member.
 */
static bool is_second_member(const struct word_set *cuts, size_t word, size_t end)
{
	return word % 2 && word > 1 && word + 1 < end && word_set_has(cuts, word - 1) &&
	       !word_set_has(cuts, word - 2) && !word_set_has(cuts, word + 1);
}

static bool claim(void *context, uint64_t address, struct untraced_piece *piece)
{
	struct holder_search *search = context;
	size_t first, from, end;
	const struct page_run *run = find_word(search, address, &first);
	struct address_range whole = { address & -WORD };

	if (!run || !word_set_has(&search->words[UNCLAIMED], first))
		return false;
	end = first + (run->end - whole.start) / WORD;
	from = first + 1;
	if (is_second_member(&search->words[CUTS], from, end) &&
	    word_set_has(&search->words[UNCLAIMED], from))
		from++;
	/* In steps, or the search for either end might run far past the other. */
	for (; from < end; from += 64) {
		size_t limit = MIN(from + 64, end);
		size_t stop = word_set_next(&search->words[UNCLAIMED], from,
					    word_set_next(&search->words[CUTS], from, limit, true),
					    false);

		if (stop < limit)
			end = stop;
	}
	whole.end = whole.start + (end - first) * WORD;
	word_set_change(&search->words[UNCLAIMED], whole, false);
	from = word_set_next(&search->words[POINTERS], first, end, true);
	if (from == end)
		return false;
	end = word_set_end(&search->words[POINTERS], end);
	*piece = (struct untraced_piece){ whole.start + (from - first) * WORD,
					  whole.start + (end - first) * WORD, search->untraced };
	return true;
}

static void prefetch_claim(void *context, uint64_t address)
{
	struct holder_search *search = context;
	size_t word;

	if (find_word(search, address, &word)) {
		prefetch_line(word_set_group(&search->words[UNCLAIMED], word));
		prefetch_line(word_set_group(&search->words[POINTERS], word));
	}
}

/* Visits each stretch of unclaimed words. */
static void visit_unclaimed(struct holder_search *search,
			    void (*visit)(struct holder_search *search, struct address_range range))
{
	const struct memory_image *image = &search->heap->image;

	for (const struct page_run *run = image->runs; run < image->runs + image->run_count;
	     run++) {
		size_t end = (run->offset + run->end - run->start) / WORD,
		       last = run->offset / WORD;

		for (size_t first;
		     (first = word_set_next(&search->words[UNCLAIMED], last, end, true)) < end;) {
			uint64_t start = run->start + first * WORD - run->offset;

			last = word_set_next(&search->words[UNCLAIMED], first, end, false);
			visit(search,
			      (struct address_range){ start, start + (last - first) * WORD });
		}
	}
}

static void find_pointers_in(struct holder_search *search, const struct extent *from)
{
	const struct address_filter *filter = holders_filter(search->holders);
	uint16_t offsets[FILTER_BATCH / WORD];
	const struct page_run *run = memory_image_run(&search->heap->image, from->start);
	size_t size = from->end - from->start, word;

	for (size_t at = 0; at < size; at += FILTER_BATCH) {
		const unsigned char *bytes = from->bytes + at;
		size_t count = address_filter_locate(filter, bytes, MIN(size - at, FILTER_BATCH),
						     WORD, offsets);

		for (size_t i = 0; i < count; i++) {
			word_set_add(&search->words[POINTERS],
				     word_set_number(run, from->start + at + offsets[i]));
			if (find_word(search, address_filter_load(filter, bytes + offsets[i]),
				      &word))
				word_set_add(&search->words[CUTS], word);
		}
	}
}

static void find_pointers(struct holder_search *search, struct address_range range)
{
	struct extent extent;

	while (memory_next(&search->memory, &range.start, range.end, &extent))
		find_pointers_in(search, &extent);
}

static void add_untraced_root(struct holder_search *search, struct address_range range)
{
	holders_add_root(search->holders, range.start, range.end, search->untraced);
}

/* A root with a name of its own is not taken for a piece. */
static int prepare_pieces(struct holder_search *search)
{
	const struct memory_image *image = &search->heap->image;
	struct range_list named = { 0 };
	int err = named_roots_list(&search->roots, &named);
	struct extent extent;

	for (const struct page_run *run = image->runs; run < image->runs + image->run_count; run++)
		holders_add_untraced(search->holders, run->start, run->end);
	visit_unclaimed(search, find_pointers);
	for (size_t i = 0; i < named.count; i++) {
		struct address_range *range = &named.ranges[i];

		while (memory_next(&search->memory, &range->start, range->end, &extent))
			word_set_change(&search->words[UNCLAIMED],
					(struct address_range){ extent.start, extent.end }, false);
	}
	range_list_release(&named);
	return err;
}

static void add_suppressed_blocks(struct holder_search *search)
{
	const struct heap_map *map = &search->heap->map;

	for (const struct block *block = map->blocks; block < map->blocks + map->block_count;
	     block++) {
		if (block->suppressed && block->reachability != REACHABLE)
			holders_add_root(search->holders, block->address,
					 block->address + block->size, SUPPRESSED_HOLDER);
	}
}

/* Such a block may be a root itself, or be held by a pointer that this search does not follow. */
static void add_untraced_blocks(struct holder_search *search)
{
	const struct heap_map *map = &search->heap->map;

	for (const struct block *block = map->blocks; block < map->blocks + map->block_count;
	     block++) {
		if (block->wants_holder && !process_heap_is_traced(search->heap, block))
			holders_add_block(search->holders, block, search->untraced);
	}
}

int process_holders_find(struct process_holders *result, struct process_heap *heap,
			 const char *untraced)
{
	struct holder_search search = {
		.roots = { &heap->image, &result->texts },
		.heap = heap,
		.memory = memory_image_memory(&heap->image),
		.untraced = untraced,
	};
	struct holder_target target = {
		.memory = search.memory,
		.groups = &heap->map.groups,
		.claim = claim,
		.name_global = name_global,
		.name_member = name_member,
		.context = &search,
		.graph = &heap->graph,
		.prefetch_claim = prefetch_claim,
	};
	int err = word_set_interleave(search.words, HOLDER_WORD_SETS, &heap->root_words);

	search.holders = holders_new(heap->map.blocks, heap->map.block_count, &target);
	if (!err)
		err = search.holders ? prepare_pieces(&search) : -ENOMEM;
	if (!err) {
		if (named_roots_search(&search.roots, search.holders))
			add_suppressed_blocks(&search);
		if (holders_search(search.holders))
			visit_unclaimed(&search, add_untraced_root);
		if (holders_search(search.holders))
			add_untraced_blocks(&search);
		err = holders_finish(search.holders, &result->paths, &result->count);
	}
	holders_free(search.holders);
	word_set_release(search.words);
	if (!err)
		err = lost_structures_find(&heap->map, &heap->graph, &result->paths,
					   &result->count);
	return result->texts.out_of_memory ? -ENOMEM : err;
}

uint64_t process_holders_memory(const struct process_heap *heap)
{
	return heap->map.block_count * HOLDERS_BYTES_PER_BLOCK +
	       HOLDER_WORD_SETS * heap->root_size / WORD_SET_SHARE;
}

void process_holders_release(struct process_holders *result)
{
	free(result->paths);
	text_set_release(&result->texts);
	*result = (struct process_holders){ 0 };
}
