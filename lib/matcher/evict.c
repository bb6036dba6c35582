// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the matcher under its memory cap, by folding objects into their stacks' totals.
 *
 * A folded object can no longer be matched, so unless its process has ended it turns uncertain.
 * Those that lose least go first: what ended processes left, then what is uncertain already, and
 * then the oldest, whose frees are the least likely to come.
 */
#include <errno.h>

#include "growth/growth.h"
#include "matcher_internal.h"
#include "util/base.h"

#define EVICTED_SHARE 8 /* one object in this many goes at a time */
#define AGE_RANKS 256

enum {
	RANK_LEFT,
	RANK_LOSSY,
	RANK_OLDEST,
	RANK_UNREACHABLE = RANK_OLDEST + AGE_RANKS,
	RANKS
};

struct age_scale {
	uint64_t oldest, step;
};

static size_t rank(const struct matcher *matcher, const struct node *node, struct age_scale scale)
{
	if (node->marks & NODE_UNREACHABLE)
		return RANK_UNREACHABLE;
	if (node->marks & NODE_LEFT)
		return RANK_LEFT;
	if (node_state(matcher, node) == OBJECT_LOSSY)
		return RANK_LOSSY;
	return RANK_OLDEST + (node->time - scale.oldest) / scale.step;
}

static void fold(struct matcher *matcher, struct node *node)
{
	bool certain = node_state(matcher, node) == OBJECT_LEFT &&
		       !hashmap_get(&matcher->uncertain_spaces, node->space);

	node_transfer(matcher, node, certain ? OBJECT_LEFT_FOLDED : OBJECT_EVICTED);
	matcher->counts.live--;
	matcher->counts.evicted++;
	candidates_take(&matcher->candidates, node);
	live_remove(&matcher->live, node);
	live_recycle(&matcher->live, node);
}

static void evict(struct matcher *matcher)
{
	size_t ranked[RANKS] = { 0 }, quota = matcher_node_count(matcher) / EVICTED_SHARE + 1,
	       last = 0;
	struct age_scale scale = { .oldest = matcher->newest };
	struct node *first, *node, *next;

	live_flush(&matcher->live);
	first = live_seek(&matcher->live, 0, 0);
	for (node = first; node; node = live_next(node))
		scale.oldest = MIN(scale.oldest, node->time);
	scale.step = (matcher->newest - scale.oldest) / AGE_RANKS + 1;
	for (node = first; node; node = live_next(node))
		ranked[rank(matcher, node, scale)]++;

	/*
	 * Every rank below `last` is evicted whole, and the rest of the quota comes out of `last`.
	 */
	while (last < RANKS - 1 && ranked[last] < quota)
		quota -= ranked[last++];
	for (node = first; node; node = next) {
		size_t own = rank(matcher, node, scale);

		next = live_next(node);
		if (own > last || (own == last && !quota))
			continue;
		quota -= own == last;
		fold(matcher, node);
	}
}

/* Nodes are never given back, so they leave part of the cap for the stacks that come later. */
static bool at_cap(const struct matcher *matcher)
{
	uint64_t cap = matcher->options.max_memory;
	uint64_t rest = stack_table_memory(matcher->options.stacks) +
			stack_totals_memory(&matcher->totals) +
			(matcher->growth ? growth_memory(matcher->growth) : 0) +
			(matcher->turnover ? turnover_memory(matcher->turnover) : 0);

	return cap && matcher->live.memory >= cap - MIN(MAX(rest, cap / 4), cap / 2);
}

int matcher_make_room(struct matcher *matcher)
{
	struct live_set *live = &matcher->live;

	/*
	 * With payloads this runs at each allocation, since they take memory while nodes are spare.
	 */
	if (matcher_node_count(matcher) > EVICTED_SHARE && at_cap(matcher))
		evict(matcher);
	if (!live->spare && live_grow(live) && matcher_node_count(matcher)) {
		/*
		 * The system's limit came before ours. We stay under it, since the report needs
		 * room.
		 */
		matcher->options.max_memory = live->memory;
		evict(matcher);
	}
	return live->spare ? 0 : -ENOMEM;
}
