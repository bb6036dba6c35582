/* SPDX-License-Identifier: GPL-2.0 */
/* Marks the blocks of a process from its image. This is what decides which memory is a root. */
#pragma once

#include "freed_map.h"
#include "scan/block_graph.h"
#include "scan/image/heap_map.h"
#include "scan/image/word_set.h"
#include "scan/text_set.h"

/* An image and its blocks are all that a scan needs. Any one thread may work on them. */
struct process_heap {
	struct memory_image image;
	struct heap_map map;
	/* Unless this is NULL, it says which layout was not confirmed, and the way out. */
	const char *doubt;
	struct block_graph graph;
	/* What the stacks of threads that have ended point to is not lost. */
	bool keeps_ended_threads;

	/* The rest is for a traced process, whose map starts out with the traced blocks. */

	/* What this covers outside the blocks has been freed. */
	struct freed_map freed_map;
	/* The allocators' finders have found these blocks. */
	struct heap_map listed;
	/* The process had allocated before we attached. */
	bool has_older_blocks;
	/* An untraced block counts only if a pointer leads to it. Otherwise it is a root. */
	bool may_lose_untraced;

	/* listed_blocks_join() sets these. */

	/* The finders vouch for the map's heaps, so what is in no block there is free. */
	bool knows_free_memory;
	/* These blocks in use are not in the map, since the trace has others in their places. */
	struct range_list disputed;
	size_t untraced_count;
	struct text_set labels;

	/* roots_mark() has taken these words outside the blocks as roots. */
	struct word_set root_words;
	uint64_t root_size;
};

/* Fills in the map, in place of what it had. */
static inline int process_heap_find(struct process_heap *heap, const struct block_finder *finder)
{
	return finder->find(finder->context, &heap->image, &heap->map);
}

/* Only such a block gets a verdict. */
static inline bool process_heap_is_traced(const struct process_heap *heap,
					  const struct block *block)
{
	return !heap->map.groups.groups[block->group].label;
}

/* Sets the reachability of the blocks. What a suppressed one points to is reachable. */
int roots_mark(struct process_heap *heap, uint64_t max_graph_memory);
/* After that: makes reachable what the blocks that have been suppressed since then point to. */
int roots_mark_suppressed(struct process_heap *heap);

/* These two are for a map that a finder has made from an allocator's records. */
void roots_blank_records(struct process_heap *heap);
/* Adds the registers, and all memory that no allocator cuts blocks from. */
void roots_add_outside_heaps(const struct process_heap *heap, struct marker *marker);

void process_heap_release(struct process_heap *heap);
