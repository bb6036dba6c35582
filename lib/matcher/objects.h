/* SPDX-License-Identifier: GPL-2.0 */
/* The birth and the death of an object, whatever kind of space it is in. Private to the matcher. */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "growth/growth.h"
#include "matcher_internal.h"
#include "util/base.h"

/* Subtracts some or all of an object from its stack's totals. */
static inline struct stack_entry *totals_subtract(struct matcher *matcher, const struct node *node,
						  struct tally tally, uint64_t time)
{
	struct stack_entry *entry = stack_totals_edit(&matcher->totals, node->stack);

	stack_totals_subtract(&matcher->totals, entry, node_state(matcher, node), tally);
	entry->last_death = time;
	if (matcher->growth)
		growth_died(matcher->growth, node->stack, node->time, time, tally);
	if (counts_turnover(matcher, node))
		turnover_died(matcher->turnover, node->stack, node_size_class(matcher, node), time,
			      tally.objects);
	return entry;
}

static inline void count_churn(struct matcher *matcher, struct stack_entry *entry,
			       const struct node *node, struct tally tally, uint64_t freed_at)
{
	if (candidates_take(&matcher->candidates, node))
		tally_add(&entry->now.temporary, tally);
	lifetimes_add(entry->lifetimes, freed_at - node->time, tally.objects);
}

/* Ends an object that is no longer in a slot or in the tree, and adds it to `counter`. */
static inline struct site *object_remove(struct matcher *matcher, struct node *node, uint64_t time,
					 uint64_t *counter)
{
	struct tally tally = node_tally(matcher, node);
	struct stack_entry *entry = totals_subtract(matcher, node, tally, time);
	struct site *site = entry->site;

	if (entry->lifetimes && counter == &matcher->counts.freed)
		count_churn(matcher, entry, node, tally, time);
	else if (entry->lifetimes)
		candidates_take(&matcher->candidates, node);
	site->live--;
	site->newcomers -= node->time > matcher->sites_visited;
	matcher->counts.live--;
	++*counter;
	live_recycle(&matcher->live, node);
	return site;
}

/* Makes the node of an allocation from a spare one, and adds it to the totals. */
static inline int object_insert(struct matcher *matcher, const struct event *event,
				struct node **result)
{
	struct node *node = *result = live_new_node(&matcher->live);
	struct stack_entry *entry = stack_totals_edit(&matcher->totals, event->stack->id);
	struct tally tally;

	*node = (struct node){
		.size = MIN(event->size, NODE_MAX_SIZE),
		.address = event->address,
		.time = event->time,
		.space = event->space,
		.stack = event->stack->id,
		.pid = event->pid,
		.tid = event->tid,
		.comm = event->comm && event->comm->id <= NODE_MAX_COMM ? event->comm->id : 0,
	};
	/* In the list above, gcc spills this byte and reloads it as a word, which stalls. */
	node->size_class = event->size_class;
	tally = node_tally(matcher, node);
	stack_totals_add(&matcher->totals, entry, node_state(matcher, node), tally);
	tally_add(&entry->now.allocated, tally);
	if (event->flags & EVENT_BLIND_SITE) {
		entry->blind = true;
		if (entry->cache)
			entry->cache->has_unseen_frees = true;
	}
	entry->site->allocations++;
	entry->site->live++;
	entry->site->newcomers += node->time > matcher->sites_visited;
	matcher->counts.allocations++;
	matcher->counts.live++;
	if (entry->lifetimes &&
	    candidates_put(&matcher->candidates, event->space, event->tid, node))
		return -ENOMEM;
	if (matcher->growth && growth_born(matcher->growth, node->stack, node->time, tally))
		return -ENOMEM;
	if (counts_turnover(matcher, node) &&
	    turnover_born(matcher->turnover, event, node_size_class(matcher, node), tally.objects))
		return -ENOMEM;
	if (matcher->live.payloads && event->payload)
		return live_attach(&matcher->live, node, event->payload, event->payload_size);
	return 0;
}

/* Takes an object back, as though it had never been allocated. */
static inline void object_retract(struct matcher *matcher, struct node *node)
{
	uint64_t ignored = 0;

	tally_subtract(&stack_totals_edit(&matcher->totals, node->stack)->now.allocated,
		       node_tally(matcher, node));
	object_remove(matcher, node, node->time, &ignored)->allocations--;
	matcher->counts.allocations--;
}

static inline int reserve_node(struct matcher *matcher)
{
	return matcher->live.spare && !matcher->live.payloads ? 0 : matcher_make_room(matcher);
}

/* Each allocation needs a spare node. A free returns how many objects it touched, or -ENOMEM. */
int ranges_alloc(struct matcher *matcher, const struct event *event);
ssize_t ranges_free(struct matcher *matcher, const struct event *event);
int references_get(struct matcher *matcher, const struct event *event);
ssize_t references_put(struct matcher *matcher, const struct event *event);
