// SPDX-License-Identifier: GPL-2.0
/* The parts of counting churn that a lone thread with short-lived objects never reaches. */
#include "churn.h"

#include "util/base.h"

/* A node keeps only the low bits of its thread's id. */
static uint64_t key_of(uint32_t space, uint32_t tid)
{
	return thread_key(space, tid & NODE_MAX_TID);
}

int candidates_switch(struct candidates *candidates, uint32_t space, uint32_t tid)
{
	int err = 0;

	if (candidates->current)
		err = hashmap_put(&candidates->others, key_of(candidates->space, candidates->tid),
				  (void *)candidates->current);
	hashmap_take(&candidates->others, key_of(space, tid));
	candidates->space = space;
	candidates->tid = tid;
	return err;
}

bool candidates_take_other(struct candidates *candidates, const struct node *node)
{
	uint64_t key = key_of(node->space, node->tid);

	if (hashmap_get(&candidates->others, key) != node)
		return false;
	hashmap_take(&candidates->others, key);
	return true;
}

void lifetimes_add_long(struct lifetimes *lifetimes, uint64_t lifetime, int64_t objects)
{
	unsigned int doublings = 63 - __builtin_clzll(lifetime / SHORTEST_LIFETIME);
	unsigned int class = MIN(1 + doublings / 2, CHURN_CLASSES - 1);

	lifetimes->objects[class] += (uint64_t)objects;
	lifetimes->sums[class] += (double)lifetime * (double)objects;
}

/* The mean of the class that holds the median is exact where most objects live equally long. */
struct lifetime lifetimes_usual(const struct lifetimes *lifetimes, uint64_t allocated)
{
	struct lifetime usual = { 0 };
	uint64_t shorter = 0;
	size_t class = 0;

	for (size_t i = 0; i < CHURN_CLASSES; i++)
		usual.freed += lifetimes->objects[i];
	usual.unfreed = allocated - MIN(allocated, usual.freed);
	if (!usual.freed)
		return usual;
	while (class + 1 < CHURN_CLASSES &&
	       shorter + lifetimes->objects[class] < usual.freed - usual.freed / 2)
		shorter += lifetimes->objects[class ++];
	usual.median = SHORTEST_LIFETIME;
	if (class && lifetimes->objects[class])
		usual.median = (uint64_t)MIN(
			lifetimes->sums[class] / (double)lifetimes->objects[class], 0x1p62);
	return usual;
}
