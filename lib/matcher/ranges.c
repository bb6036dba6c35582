// SPDX-License-Identifier: GPL-2.0
/*
 * Pages and mappings are ranges: they never overlap, and a free may cut one. They skip the cache.
 */
#include "objects.h"

/* Bytes from `start` up to `end`, given up at `time`. */
struct cut {
	uint32_t space;
	uint64_t start, end, time;
};

static struct cut cut_of(uint32_t space, uint64_t address, uint64_t size, uint64_t time)
{
	size = MIN(size, NODE_MAX_SIZE);
	return (struct cut){ space, address, address + MIN(size, UINT64_MAX - address), time };
}

/* A hole in the middle of a range takes a spare node. */
static void cut_node(struct matcher *matcher, struct node *node, const struct cut *cut,
		     uint64_t *counter)
{
	uint64_t end = node->address + node->size;
	uint64_t head = cut->start > node->address ? cut->start - node->address : 0;
	uint64_t tail = end > cut->end ? end - cut->end : 0;
	struct tally gone = { (int64_t)(node->size - head - tail), head && tail ? -1 : 0 };
	struct site *site;

	if (!head && !tail) {
		live_remove(&matcher->live, node);
		object_remove(matcher, node, cut->time, counter);
		return;
	}
	site = totals_subtract(matcher, node, gone, cut->time)->site;
	if (head && tail) {
		struct node *front = live_new_node(&matcher->live);

		*front = *node;
		front->size = head;
		node->address = cut->end;
		live_insert(&matcher->live, front);
		site->live++;
		site->newcomers += node->time > matcher->sites_visited;
		matcher->counts.allocations++;
		matcher->counts.live++;
	} else if (tail) {
		node->address = cut->end;
	}
	node->size = tail ? tail : head;
}

/* Cuts every range that is old enough. Counts those, and the younger ones that it spares. */
static size_t cut_ranges(struct matcher *matcher, const struct cut *cut, uint64_t *counter,
			 size_t *spared)
{
	struct node *node = live_seek_range(&matcher->live, cut->space, cut->start), *next;
	size_t count = 0;

	for (; node && node->space == cut->space && node->address < cut->end; node = next) {
		next = live_next(node);
		if (node->time > cut->time) {
			++*spared;
		} else {
			cut_node(matcher, node, cut, counter);
			count++;
		}
	}
	return count;
}

/* Returns how many ranges the free touched. */
static ssize_t free_range(struct matcher *matcher, struct cut cut)
{
	size_t spared = 0;

	if (cut.start == cut.end)
		return 0;
	if (reserve_node(matcher))
		return -ENOMEM;
	return (ssize_t)cut_ranges(matcher, &cut, &matcher->counts.freed, &spared);
}

int ranges_alloc(struct matcher *matcher, const struct event *event)
{
	struct cut cut = cut_of(event->space, event->address, event->size, event->time);
	bool late = early_may_hold(&matcher->early, event);
	const struct early_free *early;
	struct event clipped = *event;
	uint64_t cursor = 0;
	size_t spared = 0;
	struct node *node;
	int err;

	if (cut.start == cut.end)
		return 0;
	node = live_seek(&matcher->live, cut.space, cut.start);
	if (event->flags & EVENT_REPLACES_LAST && node && node->space == cut.space &&
	    node->address == cut.start) {
		live_remove(&matcher->live, node);
		object_retract(matcher, node);
	}
	cut_ranges(matcher, &cut, &matcher->counts.replaced, &spared);
	if (reserve_node(matcher))
		return -ENOMEM;
	clipped.size = cut.end - cut.start;
	err = object_insert(matcher, &clipped, &node);
	if (spared)
		object_remove(matcher, node, event->time, &matcher->counts.replaced);
	else
		live_insert(&matcher->live, node);

	while (!err && late && (early = early_next(&matcher->early, event, &cursor))) {
		if (free_range(matcher,
			       cut_of(cut.space, early->address, early->size, early->time)) < 0)
			err = -ENOMEM;
	}
	return err;
}

ssize_t ranges_free(struct matcher *matcher, const struct event *event)
{
	return free_range(matcher, cut_of(event->space, event->address, event->size, event->time));
}
