// SPDX-License-Identifier: GPL-2.0
/* The queue of early frees, and its index. */
#include "early_frees.h"

#include "util/base.h"
#include "util/clock.h"

#define KEPT_FOR SECOND

/* Only a search key has `spent` set here, which sorts it before equal entries. */
static int compare_frees(const struct early_free *a, const struct early_free *b)
{
	if (a->space != b->space)
		return COMPARE(a->space, b->space);
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	if (a->time != b->time)
		return COMPARE(a->time, b->time);
	if (a->spent != b->spent)
		return a->spent ? -1 : 1;
	return COMPARE((uintptr_t)a, (uintptr_t)b);
}

RB_PROTOTYPE(early_tree, early_free, link, compare_frees)
RB_GENERATE(early_tree, early_free, link, compare_frees)

static struct early_free *at(struct early_frees *early, uint64_t position)
{
	return &early->queue[position % EARLY_QUEUE_LENGTH];
}

static void drop_first(struct early_frees *early)
{
	struct early_free *entry = at(early, early->first);

	if (!entry->spent) {
		early->count--;
		if (early->first < early->indexed)
			RB_REMOVE(early_tree, &early->tree, entry);
	}
	early->first++;
}

void early_collect(struct early_frees *early, uint64_t now)
{
	while (early->first < early->end && now > KEPT_FOR &&
	       at(early, early->first)->time < now - KEPT_FOR)
		drop_first(early);
}

void early_add(struct early_frees *early, const struct event *event)
{
	early_collect(early, event->time);
	if (early->end - early->first == EARLY_QUEUE_LENGTH)
		drop_first(early);
	*at(early, early->end++) = (struct early_free){
		.address = event->address,
		.size = event->size,
		.time = event->time,
		.space = event->space,
		.cpu = event->cpu,
	};
	early->count++;
	early->newest = MAX(early->newest, event->time);
}

/* Within one ring, the order of arrival breaks a tie: the free came first. */
static bool follows(const struct early_free *entry, const struct event *allocation)
{
	return entry->time > allocation->time ||
	       (entry->time == allocation->time && entry->cpu != allocation->cpu);
}

bool early_take(struct early_frees *early, const struct event *allocation, uint64_t *time)
{
	struct early_free *entry, key = {
		.space = allocation->space,
		.address = allocation->address,
		.time = allocation->time,
		.spent = true,
	};

	for (early->indexed = MAX(early->indexed, early->first); early->indexed < early->end;
	     early->indexed++)
		RB_INSERT(early_tree, &early->tree, at(early, early->indexed));

	for (entry = RB_NFIND(early_tree, &early->tree, &key);
	     entry && entry->space == key.space && entry->address == key.address;
	     entry = RB_NEXT(early_tree, &early->tree, entry)) {
		if (follows(entry, allocation)) {
			RB_REMOVE(early_tree, &early->tree, entry);
			entry->spent = true;
			early->count--;
			*time = entry->time;
			return true;
		}
	}
	return false;
}

const struct early_free *early_next(struct early_frees *early, const struct event *allocation,
				    uint64_t *cursor)
{
	for (*cursor = MAX(*cursor, early->first); *cursor < early->end;) {
		const struct early_free *entry = at(early, (*cursor)++);

		if (entry->space == allocation->space && follows(entry, allocation))
			return entry;
	}
	return NULL;
}
