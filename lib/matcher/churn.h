/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Counts which objects are temporary, and how long freed ones have lived. Private to the matcher.
 *
 * An object is temporary if it is freed before its thread next allocates in that space. So each
 * thread has at most one candidate, which is forgotten when it dies or the thread allocates again.
 */
#pragma once

#include "live_tree.h"
#include "profile.h"
#include "util/hashmap.h"

/* The first class ends at SHORTEST_LIFETIME, and each further one is four times as long. */
#define CHURN_CLASSES 16

/* The freed objects of one stack. */
struct lifetimes {
	uint64_t objects[CHURN_CLASSES];
	double sums[CHURN_CLASSES]; /* the first class has no sum */
};

/* A zeroed one is empty. */
struct candidates {
	/* The thread that has allocated last, and its candidate or NULL. */
	uint32_t space, tid;
	const struct node *current;
	struct hashmap others; /* the nodes of the other threads, by thread_key() */
};

static inline uint64_t thread_key(uint32_t space, uint32_t tid)
{
	return (uint64_t)space << 32 | tid;
}

int candidates_switch(struct candidates *candidates, uint32_t space, uint32_t tid);
bool candidates_take_other(struct candidates *candidates, const struct node *node);

/* A thread has allocated this node, or with NULL an object that has none. */
static inline int candidates_put(struct candidates *candidates, uint32_t space, uint32_t tid,
				 const struct node *node)
{
	int err = 0;

	if (tid != candidates->tid || space != candidates->space)
		err = candidates_switch(candidates, space, tid);
	candidates->current = node;
	return err;
}

/* Forgets a node, and tells whether it was a candidate. */
static inline bool candidates_take(struct candidates *candidates, const struct node *node)
{
	if (node != candidates->current)
		return candidates->others.count && candidates_take_other(candidates, node);
	candidates->current = NULL;
	return true;
}

void lifetimes_add_long(struct lifetimes *lifetimes, uint64_t lifetime, int64_t objects);

static inline void lifetimes_add(struct lifetimes *lifetimes, uint64_t lifetime, int64_t objects)
{
	if (lifetime < SHORTEST_LIFETIME)
		lifetimes->objects[0] += (uint64_t)objects;
	else
		lifetimes_add_long(lifetimes, lifetime, objects);
}

/* `allocated` is the number of all objects of the stack. */
struct lifetime lifetimes_usual(const struct lifetimes *lifetimes, uint64_t allocated);
