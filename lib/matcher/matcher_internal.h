/* SPDX-License-Identifier: GPL-2.0 */
/* Internals of the matcher, for the files of this folder. */
#pragma once

#include "annotations.h"
#include "early_frees.h"
#include "growth/turnover.h"
#include "growth/untraced.h"
#include "live_tree.h"
#include "matcher.h"
#include "stack_totals.h"

enum node_mark {
	NODE_LEFT = 1 << 0, /* its process has ended, so no later gap concerns it */
	NODE_LOSSY = 1 << 1, /* with NODE_LEFT: it lived through a gap before that */
	NODE_UNREACHABLE = 1 << 2,
	NODE_INDIRECT = 1 << 3,
	/* A scan found it allocated, so neither its call site nor a gap makes it uncertain. */
	NODE_CONFIRMED = 1 << 4,
	NODE_RUNTIME = 1 << 5,
	NODE_IGNORED = 1 << 6,
	/* NODE_SHARES_KEY is the highest bit. */
};

/* The chosen moment, once it has come. */
struct remembered {
	bool reached;
	uint64_t time, rss;
	struct counts counts;
};

/* These are objects of ended processes that differ in nothing that a profile shows. */
struct folded_objects {
	struct node *example; /* one of them, which is not in the tree */
	struct tally tally;
};

struct past_exit {
	uint32_t space;
	uint64_t time;
};

/* A zeroed one is empty. */
struct remains {
	struct hashmap sums; /* struct folded_objects */
	uint64_t object_count; /* These still count as live. */
	struct past_exit *exits; /* those that are yet to be folded, oldest first */
	size_t exit_count, exit_capacity;
};

struct matcher {
	struct matcher_options options;
	struct live_set live;
	struct hashmap remapping; /* the threads between the halves of an mremap() that counts */
	struct hashmap runtime_states; /* by space; the item is an enum runtime_state */
	struct hashmap uncertain_spaces; /* the item is an enum uncertainty */
	struct hashmap found_caches; /* see found_caches.c */
	struct annotations annotations;
	struct stack_totals totals;
	struct growth *growth; /* NULL where events have no real times */
	/* This is NULL until there is a sign of heap blocks that are older than the run. */
	struct turnover *turnover;
	struct untraced_history untraced;
	struct remains remains;
	size_t stacks_kept; /* by the last sweep */
	struct candidates candidates;

	struct counts counts;
	uint64_t newest; /* the latest event time so far */
	uint64_t lossy_before; /* objects born before this have lived through a gap */
	uint64_t sites_visited; /* the value of `newest` when the sites were last visited */
	uint64_t deferred_since; /* a stack with a free since then may have more to come */
	struct {
		uint32_t space;
		uint64_t time;
	} exiting; /* the last EVENT_EXITING */
	bool repeated; /* a live address was allocated again, and no gap explains it */
	uint64_t highest_rss;
	int64_t peaks[SPACE_KINDS];
	struct remembered remembered;
	bool scanned; /* objects have marks, so only a walk can sort them into rows */
	bool flushed; /* no event has come since the cache was last emptied into the tree */
	/* This is large, and comes last so that the other members lie close together. */
	struct early_frees early;
};

static inline enum object_state node_state(const struct matcher *matcher, const struct node *node)
{
	if (node->marks & NODE_LEFT)
		return node->marks & NODE_LOSSY ? OBJECT_LEFT_LOSSY : OBJECT_LEFT;
	return node->time < matcher->lossy_before ? OBJECT_LOSSY : OBJECT_LIVE;
}

struct tally node_estimate(const struct matcher *matcher, const struct node *node);

/* Returns what the object counts for in totals. */
static inline struct tally node_tally(const struct matcher *matcher, const struct node *node)
{
	if (matcher->options.origin.sample_interval)
		return node_estimate(matcher, node);
	return (struct tally){ (int64_t)node->size, 1 };
}

/* Moves an object's weight from its present state to another. */
static inline void node_transfer(struct matcher *matcher, const struct node *node,
				 enum object_state to)
{
	struct stack_entry *entry = stack_totals_edit(&matcher->totals, node->stack);
	struct tally tally = node_tally(matcher, node);

	stack_totals_subtract(&matcher->totals, entry, node_state(matcher, node), tally);
	stack_totals_add(&matcher->totals, entry, to, tally);
}

/* A sampled block that has no class is not in the counts, and so must not be given one. */
static inline uint8_t node_size_class(const struct matcher *matcher, const struct node *node)
{
	if (node->size_class || matcher->options.origin.sample_interval)
		return node->size_class;
	return size_class_of(node->size);
}

static inline bool counts_turnover(const struct matcher *matcher, const struct node *node)
{
	return matcher->turnover && space_kind_of(node->space) == SPACE_HEAP;
}

/* Tells why the objects that a stack has in this state may have been freed unseen. */
enum uncertainty stack_uncertainty(const struct matcher *matcher, uint32_t stack,
				   enum object_state state);
struct object node_object(const struct matcher *matcher, const struct node *node);

/* Takes the free of a heap block that is not traced, or an EVENT_BLOCK_COUNT. */
int older_blocks_take(struct matcher *matcher, const struct event *event);
struct tally older_blocks_heap_gain(const struct matcher *matcher);

/* The first takes an EVENT_CACHE_FOUND. The second gives a profile the corrected stacks. */
int found_caches_take(struct matcher *matcher, const struct event *event);
int found_caches_apply(struct matcher *matcher, struct profile *profile);
/* Returns the name of the cache that the objects of a stack are really in, or NULL. */
const char *found_caches_name(const void *matcher, const struct stack *stack);

int remains_note_exit(struct matcher *matcher, const struct event *exit);
void remains_release(struct remains *remains);

/* Returns the number of objects in the live set. */
static inline uint64_t matcher_node_count(const struct matcher *matcher)
{
	return matcher->counts.live - matcher->remains.object_count;
}

/* Makes a spare node by growing the pool, or at the cap by evicting objects. */
int matcher_make_room(struct matcher *matcher);
