// SPDX-License-Identifier: GPL-2.0
/*
 * Chains of resizes, in bounded memory. Every block that could be the successor of a freed one
 * gets a copy of its chain: a wrong guess is soon freed, or never grows.
 */
#include "growth_resizes.h"

#include <string.h>

#include "growth_internal.h"
#include "util/base.h"
#include "util/hash.h"

/* One resize grows a block by at most this factor, so it spans three classes. */
#define MAX_FACTOR 4
#define POINT_FACTOR 1.4 /* the least factor between the sizes of two points */
/* A chain begins only with a block that has lasted, and is not one of a crowd. */
#define MIN_LIFETIME MILLISECOND
#define MAX_CROWD 256
/* Between a resize's two events, its thread may be preempted, and may copy the block. */
#define MAX_PREEMPTION (200 * MILLISECOND)
#define COPY_NS_PER_BYTE 10
/* The contents may slow down to this part of their earlier rate. */
#define MIN_RATE_PART 0.4

static unsigned int size_class(uint64_t size)
{
	return 63 - (unsigned int)__builtin_clzll(size);
}

static bool same_block(const struct resize_block *a, const struct resize_block *b)
{
	return a->born == b->born && a->size == b->size && a->stack == b->stack;
}

static bool may_succeed(const struct resize_block *old, const struct resize_block *next)
{
	return next->size > old->size && next->size <= MAX_FACTOR * old->size &&
	       next->born > old->born;
}

static size_t first_way(const struct resize_block *block)
{
	return hash_number(block->born) % (RESIZE_CHAINS / RESIZE_WAYS) * RESIZE_WAYS;
}

static struct resize_chain *find_chain(struct resizes *resizes, const struct resize_block *block)
{
	for (size_t i = first_way(block), end = i + RESIZE_WAYS; i < end; i++) {
		if (resizes->births[i] == block->born &&
		    same_block(&resizes->chains[i].block, block))
			return &resizes->chains[i];
	}
	return NULL;
}

/* Of two chains for one block, we keep the older. In a full set, we keep the larger blocks. */
static struct resize_chain *find_room(struct resizes *resizes, const struct resize_block *block,
				      uint64_t began)
{
	struct resize_chain *room = find_chain(resizes, block);
	struct resize_chain *set = &resizes->chains[first_way(block)];

	if (room)
		return room->began > began ? room : NULL;
	room = set;
	for (size_t i = 1; i < RESIZE_WAYS; i++) {
		if (set[i].block.size < room->block.size)
			room = &set[i];
	}
	return room->block.size < block->size ? room : NULL;
}

static void pass_on(struct resizes *resizes, const struct resize_chain *old,
		    const struct resize_block *block)
{
	struct resize_chain *chain = find_room(resizes, block, old->began);
	const struct resize_point *end = old->points + old->count;

	if (!chain)
		return;
	*chain = *old;
	if (old->count >= 2 && (double)end[-1].size < POINT_FACTOR * (double)end[-2].size)
		chain->count--;
	else if (old->count == RESIZE_POINTS)
		memcpy(chain->points, old->points + 1, --chain->count * sizeof(*old->points));
	chain->points[chain->count++] = (struct resize_point){ block->born, old->block.size };
	chain->block = *block;
	resizes->births[chain - resizes->chains] = block->born;
}

void resizes_born(struct resizes *resizes, struct resize_block block)
{
	struct resize_class *own = &resizes->classes[size_class(block.size)];

	own->newest = block;
	if (block.born > resizes->deadline)
		return;
	for (struct resize_class *bin = own - 2; bin <= own; bin++) {
		bool same_stack = bin->freed.block.stack == block.stack;

		if (block.born > bin->deadline || !may_succeed(&bin->freed.block, &block) ||
		    (bin->passed_on && !same_stack))
			continue;
		pass_on(resizes, &bin->freed, &block);
		bin->passed_on = true;
		if (same_stack)
			bin->deadline = 0;
	}
}

/* Looks for a successor among the blocks just born, and else leaves the chain for the next ones. */
static void end_block(struct resizes *resizes, const struct resize_chain *chain, uint64_t time)
{
	const struct resize_block *block = &chain->block;
	struct resize_class *own = &resizes->classes[size_class(block->size)];
	uint64_t age = elapsed(chain->began, time);
	uint64_t window = MIN(age / 8, MAX_PREEMPTION + COPY_NS_PER_BYTE * block->size);

	if (chain->count && age > 3 * own->reached_age) {
		own->reached = time;
		own->reached_age = age;
	}
	for (const struct resize_class *bin = own; bin <= own + 2; bin++) {
		if (!may_succeed(block, &bin->newest) || bin->newest.born + window < time)
			continue;
		pass_on(resizes, chain, &bin->newest);
		if (bin->newest.stack == block->stack)
			return;
	}
	if (time <= own->deadline && !own->passed_on && own->freed.began < chain->began)
		return;
	own->freed = *chain;
	own->passed_on = false;
	own->deadline = time + window;
	resizes->deadline = MAX(resizes->deadline, own->deadline);
}

void resizes_died(struct resizes *resizes, struct resize_block block, uint64_t time, uint64_t level)
{
	struct resize_block *newest = &resizes->classes[size_class(block.size)].newest;
	struct resize_chain *known = find_chain(resizes, &block), chain;

	if (same_block(newest, &block))
		newest->size = 0;
	if (known) {
		chain = *known;
		known->block.size = 0;
	} else if (elapsed(block.born, time) >= MIN_LIFETIME && block.size >= level / MAX_CROWD) {
		chain = (struct resize_chain){ block, block.born };
	} else {
		return;
	}
	end_block(resizes, &chain, time);
}

static double rate_between(const struct resize_point *from, const struct resize_point *to)
{
	return (double)(to->size - from->size) / (double)MAX(elapsed(from->time, to->time), 1);
}

/*
 * Tells whether an earlier chain got about as large, and about as slowly. The present one is then
 * only one tooth of a sawtooth.
 */
static bool has_been_reached(const struct resizes *resizes, uint64_t size, uint64_t onset,
			     uint64_t span)
{
	const struct resize_class *own = &resizes->classes[size_class(size)];

	for (const struct resize_class *bin = own - 1; bin <= own; bin++) {
		if (bin->reached_age >= span / 5 && bin->reached < onset + span / 8)
			return true;
	}
	return false;
}

static bool is_growing(const struct resizes *resizes, const struct resize_chain *chain,
		       struct resize_growth *growth)
{
	const struct resize_point *points = chain->points, *last = &points[RESIZE_POINTS - 1];
	double rate, span, due;

	if (!chain->block.size || chain->count < RESIZE_POINTS)
		return false;
	rate = rate_between(&points[1], last);
	span = MIN((double)last->size / rate, (double)elapsed(chain->began, last->time));
	due = (double)(chain->block.size - last->size) / rate;
	*growth = (struct resize_growth){
		.stack = chain->block.stack,
		.size = chain->block.size,
		.span = (uint64_t)span,
		.rate = rate,
		.resized = last->time,
		.due = last->time + (uint64_t)(MIN(due, span) + span / 4),
	};
	return rate >= MIN_RATE_PART * rate_between(&points[0], &points[1]) &&
	       !has_been_reached(resizes, growth->size, last->time - growth->span, growth->span);
}

size_t resizes_growing(const struct resizes *resizes,
		       struct resize_growth found[static RESIZE_CHAINS])
{
	size_t count = 0;

	for (size_t i = 0; i < RESIZE_CHAINS; i++)
		count += is_growing(resizes, &resizes->chains[i], &found[count]);
	return count;
}
