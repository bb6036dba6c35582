/* Internals of the matcher, for the files of this folder. */
#pragma once

#include "annotations.h"
#include "early_frees.h"
#include "live_tree.h"
#include "matcher.h"
#include "stack_totals.h"

enum node_mark {
	NODE_LEFT = 1 << 0, /* its process has ended, so no later gap concerns it */
	NODE_LOSSY = 1 << 1, /* with NODE_LEFT: an earlier one did */
	NODE_UNREACHABLE = 1 << 2,
	NODE_INDIRECT = 1 << 3,
	NODE_CONFIRMED =
		1 << 4, /* a scan found it allocated, whatever its call site or a gap hid */
	NODE_RUNTIME = 1 << 5,
	/* NODE_SHARES_KEY is the highest bit. */
};

/* The chosen moment, once it has come. */
struct remembered {
	bool reached;
	uint64_t time, rss;
	struct counts counts;
};

struct matcher {
	struct matcher_options options;
	struct live_set live;
	struct early_frees early;
	struct hashmap remapping; /* the threads between the halves of an mremap() that counts */
	struct hashmap uncertain_spaces; /* the item is an enum uncertainty */
	struct hashmap found_caches; /* see found_caches.c */
	struct annotations annotations;
	struct stack_totals totals;
	struct growth *growth; /* NULL where events have no real times */

	struct counts counts;
	uint64_t newest; /* the latest event time so far */
	uint64_t lossy_before; /* objects born before this have lived through a gap */
	uint64_t sites_visited; /* `newest`, as it was then */
	uint64_t deferred_since; /* a stack with a free since then may have more to come */
	bool repeated; /* a live address was allocated again, and no gap explains it */
	uint64_t highest_rss;
	int64_t peaks[SPACE_KINDS];
	struct remembered remembered;
	bool scanned; /* or for another reason only a walk can sort the objects into rows */
	bool settled; /* no event has come since the cache was last emptied into the tree */
};

static inline enum object_state node_state(const struct matcher *matcher, const struct node *node)
{
	if (node->marks & NODE_LEFT)
		return node->marks & NODE_LOSSY ? OBJECT_LEFT_LOSSY : OBJECT_LEFT;
	return node->time < matcher->lossy_before ? OBJECT_LOSSY : OBJECT_LIVE;
}

struct tally node_estimate(const struct matcher *matcher, const struct node *node);

/* What the object counts for in totals. */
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

/* Takes an EVENT_CACHE_FOUND; and gives a finished profile the stacks that those have corrected. */
int found_caches_take(struct matcher *matcher, const struct event *event);
int found_caches_apply(struct matcher *matcher, struct profile *profile);

/* Ensures a spare node: by growing, or at the cap by evicting objects. */
int matcher_make_room(struct matcher *matcher);
