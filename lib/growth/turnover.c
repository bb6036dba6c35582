// SPDX-License-Identifier: GPL-2.0
/* Keeps the counts of blocks by class: for each stack now, and for the whole heap over time. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "growth_internal.h"
#include "turnover_internal.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hash.h"

#define FIRST_SHIFT 24
#define LAST_SHIFT 57 /* the points then reach the end of time */
#define UNSIZED_SLOTS 65536

struct turnover *turnover_new(const struct origin *origin)
{
	struct turnover *turnover = calloc(1, sizeof(*turnover));

	if (!turnover)
		return NULL;
	turnover->started = turnover->next_point = origin->started;
	turnover->sample_interval = origin->sample_interval;
	turnover->count_interval = 1;
	turnover->shift = FIRST_SHIFT;
	return turnover;
}

void turnover_free(struct turnover *turnover)
{
	if (!turnover)
		return;
	for (size_t i = 0; i < turnover->capacity; i++)
		free(turnover->stacks[i]);
	free(turnover->stacks);
	free(turnover->unsized);
	hashmap_clear(&turnover->programs, free);
	free(turnover);
}

size_t turnover_memory(const struct turnover *turnover)
{
	return sizeof(*turnover) + turnover->capacity * sizeof(struct stack_classes *) +
	       turnover->stack_memory +
	       (turnover->unsized ? UNSIZED_SLOTS * sizeof(*turnover->unsized) : 0);
}

static __attribute__((noinline)) void add_points(struct turnover *turnover, uint64_t time)
{
	while (time >= turnover->next_point) {
		if (turnover->point_count == TURNOVER_POINTS) {
			if (turnover->shift == LAST_SHIFT)
				return;
			turnover->point_count /= 2;
			turnover->shift++;
			for (size_t i = 1; i < turnover->point_count; i++)
				turnover->points[i] = turnover->points[2 * i];
		}
		turnover->points[turnover->point_count++] = turnover->now;
		turnover->next_point =
			turnover->started + ((uint64_t)turnover->point_count << turnover->shift);
	}
}

static inline void advance(struct turnover *turnover, uint64_t time)
{
	if (time >= turnover->next_point)
		add_points(turnover, time);
}

/* The count wraps around, since a recording may hold any number. */
static inline void add_to(int64_t *count, int64_t blocks)
{
	*count = (int64_t)((uint64_t)*count + (uint64_t)blocks);
}

static size_t classes_size(size_t count)
{
	return sizeof(struct stack_classes) + count * sizeof(int64_t);
}

static __attribute__((noinline)) int widen(struct turnover *turnover, uint32_t stack,
					   uint8_t size_class)
{
	struct stack_classes *old, *wide;
	size_t first = size_class, end = size_class + 1;

	if (ARRAY_RESERVE(turnover->stacks, turnover->capacity, (size_t)stack + 1))
		return -ENOMEM;
	old = turnover->stacks[stack];
	if (old) {
		first = MIN(first, old->first);
		end = MAX(end, (size_t)old->first + old->count);
	}
	wide = calloc(1, classes_size(end - first));
	if (!wide)
		return -ENOMEM;
	wide->first = (uint8_t)first;
	wide->count = (uint8_t)(end - first);
	if (old)
		memcpy(&wide->blocks[old->first - first], old->blocks,
		       old->count * sizeof(int64_t));
	turnover->stack_memory += classes_size(wide->count) - (old ? classes_size(old->count) : 0);
	turnover->stacks[stack] = wide;
	free(old);
	return 0;
}

static inline bool has_class(const struct turnover *turnover, uint32_t stack, uint8_t size_class)
{
	const struct stack_classes *classes =
		stack < turnover->capacity ? turnover->stacks[stack] : NULL;

	return classes && (unsigned int)(size_class - classes->first) < classes->count;
}

static inline void count_traced(struct turnover *turnover, uint32_t stack, uint8_t size_class,
				int64_t blocks)
{
	struct stack_classes *classes = turnover->stacks[stack];

	add_to(&classes->blocks[size_class - classes->first], blocks);
	add_to(&turnover->now.traced[size_class], blocks);
	if (!turnover->sample_interval)
		add_to(&turnover->now.net[size_class], blocks);
}

static uint64_t unsized_key(const struct event *event)
{
	return hash_mix(event->address, event->space) | 1;
}

static struct unsized_free *unsized_slot(const struct turnover *turnover, uint64_t key)
{
	return &turnover->unsized[(key >> 1) % UNSIZED_SLOTS];
}

/* Allocators keep blocks of one size together, so the next block at an address tells the size. */
static void learn_size(struct turnover *turnover, const struct event *allocation,
		       uint8_t size_class)
{
	uint64_t key = unsized_key(allocation);
	struct unsized_free *slot = unsized_slot(turnover, key);

	if (slot->key != key)
		return;
	slot->key = 0;
	turnover->unsized_count--;
	add_to(&turnover->now.net[size_class], -1);
	for (uint64_t i = (slot->time >> turnover->shift) + 1; i < turnover->point_count; i++)
		add_to(&turnover->points[i].net[size_class], -1);
}

int turnover_born(struct turnover *turnover, const struct event *allocation, uint8_t size_class,
		  int64_t blocks)
{
	uint32_t stack = allocation->stack->id;

	advance(turnover, allocation->time);
	if (!has_class(turnover, stack, size_class) && widen(turnover, stack, size_class))
		return -ENOMEM;
	count_traced(turnover, stack, size_class, blocks);
	if (turnover->unsized)
		learn_size(turnover, allocation, size_class);
	return 0;
}

void turnover_died(struct turnover *turnover, uint32_t stack, uint8_t size_class, uint64_t time,
		   int64_t blocks)
{
	advance(turnover, time);
	if (has_class(turnover, stack, size_class))
		count_traced(turnover, stack, size_class, -blocks);
}

void turnover_forget(struct turnover *turnover, uint32_t stack)
{
	struct stack_classes *classes = stack < turnover->capacity ? turnover->stacks[stack] : NULL;

	if (!classes)
		return;
	turnover->stack_memory -= classes_size(classes->count);
	turnover->stacks[stack] = NULL;
	free(classes);
}

static int count_for_program(struct turnover *turnover, const struct event *event)
{
	struct program_counts *program = hashmap_get(&turnover->programs, event->space);

	if (!program) {
		program = hashmap_obtain(&turnover->programs, event->space, sizeof(*program));
		if (!program)
			return -ENOMEM;
		program->since = elapsed(turnover->started, event->time);
	}
	add_to(&program->net[event->size_class], event->block_count.change);
	return 0;
}

/*
 * We do not know when in its life a program has gained, so that is taken to have been even. A loss
 * is taken for its teardown: to make up for it evenly would look like a steady gain.
 */
static void mark_as_passing(struct turnover *turnover, double bytes, uint64_t from, uint64_t to)
{
	for (uint64_t i = (from >> turnover->shift) + 1; i < turnover->point_count; i++) {
		double part =
			(double)((i << turnover->shift) - from) / (double)(elapsed(from, to) + 1);

		turnover->points[i].passing += MAX(bytes, 0) * MIN(part, 1);
	}
}

/*
 * An exec takes the whole heap with it, as it does the traced blocks. After an exit those stay, and
 * so do the counts. But unless the process has had half of the run, its gain is not the server's.
 */
void turnover_take_end(struct turnover *turnover, const struct event *end)
{
	struct program_counts *program = hashmap_take(&turnover->programs, end->space);
	uint64_t time = elapsed(turnover->started, end->time);
	double bytes = 0;

	if (!program)
		return;
	advance(turnover, end->time);
	for (unsigned int i = 0; i < SIZE_CLASSES; i++) {
		bytes += i ? (double)program->net[i] * (double)size_class_limit(i) : 0;
		if (end->kind == EVENT_EXEC)
			add_to(&turnover->now.net[i], (int64_t)(0 - (uint64_t)program->net[i]));
	}
	if (end->kind == EVENT_EXEC) {
		mark_as_passing(turnover, bytes, program->since, time);
	} else if (program->since > time / 2) {
		mark_as_passing(turnover, bytes, program->since, time);
		turnover->now.passing += bytes;
	}
	free(program);
}

int turnover_take_older(struct turnover *turnover, const struct event *event)
{
	advance(turnover, event->time);
	if (event->kind == EVENT_BLOCK_COUNT) {
		if (count_for_program(turnover, event))
			return -ENOMEM;
		add_to(&turnover->now.net[event->size_class], event->block_count.change);
		turnover->count_interval =
			MAX(turnover->count_interval, event->block_count.interval);
	} else if (event->size_class) {
		add_to(&turnover->now.net[event->size_class], -1);
	} else {
		if (!turnover->unsized)
			turnover->unsized = calloc(UNSIZED_SLOTS, sizeof(*turnover->unsized));
		if (!turnover->unsized)
			return -ENOMEM;
		*unsized_slot(turnover, unsized_key(event)) =
			(struct unsized_free){ unsized_key(event),
					       elapsed(turnover->started, event->time) };
		turnover->unsized_count++;
	}
	return 0;
}

struct tally turnover_replaced(const struct turnover *turnover)
{
	double bytes = 0, blocks = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		double traced = (double)turnover->now.traced[i];
		double replaced = MIN(traced - (double)turnover->now.net[i], traced);

		blocks += replaced;
		bytes += replaced * (double)(size_class_limit(i - 1) + size_class_limit(i)) / 2;
	}
	return (struct tally){ to_count(bytes), to_count(blocks) };
}
