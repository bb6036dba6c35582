/* Marks the blocks of a process from its copy. This is what decides which memory is a root. */
#pragma once

#include "freed_map.h"
#include "scan/block_graph.h"
#include "scan/image/heap_map.h"
#include "scan/image/word_set.h"

/* An image and its blocks are all that a scan needs. Any one thread may work on them. */
struct process_heap {
	struct memory_image image;
	struct heap_map map;
	struct freed_map freed_map; /* what it covers outside the blocks has been freed */
	bool has_older_blocks; /* it had allocated before we attached */
	/* Set by roots_mark(). */
	const char *doubt; /* which layout was not confirmed, and the way out; or NULL */
	struct word_set root_words;
	struct block_graph graph;
};

/* Fills in the map, in place of what it had. */
static inline int process_heap_find(struct process_heap *heap, const struct block_finder *finder)
{
	return finder->find(finder->context, &heap->image, &heap->map);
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
