/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Frees that matched nothing, kept for an allocation that may arrive late. Private to the matcher.
 *
 * Nearly all are of objects that we never saw, and late allocations are rare. So a free is only
 * appended to a queue, and the queue is indexed by a red-black tree when an allocation asks.
 * A free is collected after a second of event time, or sooner if the queue is full.
 */
#pragma once

#include <bsd/sys/tree.h>
#include <stdbool.h>

#include "event.h"

#define EARLY_QUEUE_LENGTH 16384

struct early_free {
	RB_ENTRY(early_free) link;
	uint64_t address, size, time;
	uint32_t space;
	uint16_t cpu;
	bool spent;
};

/* A zeroed one is empty. */
struct early_frees {
	RB_HEAD(early_tree, early_free) tree;
	uint64_t first, indexed, end; /* positions in the queue, which never wrap */
	uint64_t count;
	uint64_t newest;
	struct early_free queue[EARLY_QUEUE_LENGTH];
};

void early_add(struct early_frees *early, const struct event *event);
void early_collect(struct early_frees *early, uint64_t now);

/* Tells whether one of the waiting frees could belong to this allocation. */
static inline bool early_may_hold(const struct early_frees *early, const struct event *allocation)
{
	return early->count && allocation->time <= early->newest;
}

/* Uses up the first free that followed the allocation at its address, and gives its time. */
bool early_take(struct early_frees *early, const struct event *allocation, uint64_t *time);

/* Returns the next free in a range's space that followed its allocation. Start *cursor at 0. */
const struct early_free *early_next(struct early_frees *early, const struct event *allocation,
				    uint64_t *cursor);
