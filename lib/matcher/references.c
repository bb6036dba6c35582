// SPDX-License-Identifier: GPL-2.0
/*
 * With ORIGIN_REFS, an address holds an object for each reference, and a free drops the newest.
 * Gets and puts usually nest, so those that stay are the likeliest to have been forgotten.
 */
#include "objects.h"

static struct node *take_newest(struct matcher *matcher, const struct event *event)
{
	struct node *node =
		live_seek_newest(&matcher->live, event->space, event->address, event->time);

	if (node)
		live_remove(&matcher->live, node);
	return node;
}

int references_get(struct matcher *matcher, const struct event *event)
{
	struct node *node = event->flags & EVENT_REPLACES_LAST ? take_newest(matcher, event) : NULL;
	uint64_t freed_at;
	int err;

	if (node)
		object_retract(matcher, node);
	err = object_insert(matcher, event, &node);
	if (early_may_hold(&matcher->early, event) &&
	    early_take(&matcher->early, event, &freed_at)) {
		matcher->counts.unmatched_frees--;
		object_remove(matcher, node, freed_at, &matcher->counts.freed);
	} else {
		node->marks |= NODE_SHARES_KEY;
		live_insert(&matcher->live, node);
	}
	return err;
}

ssize_t references_put(struct matcher *matcher, const struct event *event)
{
	struct node *node = take_newest(matcher, event);

	if (node)
		object_remove(matcher, node, event->time, &matcher->counts.freed);
	return node != NULL;
}
