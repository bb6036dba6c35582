// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the history of each stack: when its survivors were born, how its level moved, and how
 * long its freed objects lived. This is the matcher's hot path; growth_verdict.c evaluates it.
 */
#include "growth.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "growth_internal.h"
#include "util/array.h"
#include "util/base.h"

#define FIRST_SHIFT 10
#define FIRST_CAPACITY 2
/* A stack that has been silent for this many times as long as it allocated had only a burst. */
#define BURST_SILENCE 4
/* A death is late if the object has lived for the stack's time of allocating divided by this. */
#define LATE_DEATH_PARTS 32

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((noinline))

struct growth *growth_new(uint64_t started)
{
	struct growth *growth = calloc(1, sizeof(*growth));

	if (growth) {
		growth->started = started;
		growth->shift = FIRST_SHIFT;
	}
	return growth;
}

void growth_free(struct growth *growth)
{
	if (!growth)
		return;
	for (size_t i = 0; i < growth->capacity; i++)
		free(growth->summaries[i].history);
	free(growth->summaries);
	free(growth);
}

size_t growth_memory(const struct growth *growth)
{
	return sizeof(*growth) + growth->capacity * sizeof(*growth->summaries) +
	       growth->history_memory;
}

static COLD void cells_coarsen(struct growth *growth, uint64_t time)
{
	for (; time >> growth->shift >= ACTIVITY_CELLS; growth->shift++) {
		for (size_t i = 0; i < ACTIVITY_CELLS / 2; i++) {
			growth->cells[i] = growth->cells[2 * i] | growth->cells[2 * i + 1];
			growth->work[i] = growth->work[2 * i] + growth->work[2 * i + 1];
		}
		memset(growth->work + ACTIVITY_CELLS / 2, 0, sizeof(growth->work) / 2);
		memset(growth->cells + ACTIVITY_CELLS / 2, 0, ACTIVITY_CELLS / 2);
	}
}

static inline void cells_mark(struct growth *growth, uint64_t time, enum activity activity)
{
	if (unlikely(time >> growth->shift >= ACTIVITY_CELLS))
		cells_coarsen(growth, time);
	growth->cells[time >> growth->shift] |= activity;
	growth->work[time >> growth->shift]++;
}

static size_t history_size(size_t capacity)
{
	return sizeof(struct history) + capacity * sizeof(struct bucket);
}

/* This must follow any change to the buckets or to their place in memory. */
static void history_set_current(struct history *history)
{
	uint64_t from = history->base + ((uint64_t)history->last << history->shift);

	history->current = &history->buckets[history->count - 1];
	history->current_from = MAX(from, history->made);
	history->current_until = from + (UINT64_C(1) << history->shift);
}

/* All that is live was born soon after `since`, or there would have been a history by now. */
static COLD int history_begin(struct growth *growth, struct summary *summary, uint64_t time)
{
	struct history *history = calloc(1, history_size(FIRST_CAPACITY));

	if (!history)
		return -ENOMEM;
	history->base = summary->since;
	history->made = time;
	history->used = 1;
	history->shift = FIRST_SHIFT;
	history->count = 1;
	history->capacity = FIRST_CAPACITY;
	history->buckets[0] = (struct bucket){ summary->live, level_of(summary->live) };
	history_set_current(history);
	summary->history = history;
	growth->history_memory += history_size(FIRST_CAPACITY);
	return 0;
}

static void history_coarsen(struct history *history)
{
	uint64_t used = 0;
	uint8_t count = 0;
	size_t from = 0;

	for (uint64_t rest = history->used; rest; rest &= rest - 1) {
		uint64_t bit = UINT64_C(1) << __builtin_ctzll(rest) / 2;
		struct bucket next = history->buckets[from++];

		if (used & bit) {
			count--;
			tally_add(&next.survivors, history->buckets[count].survivors);
			next.peak = MAX(next.peak, history->buckets[count].peak);
		}
		history->buckets[count++] = next;
		used |= bit;
	}
	history->used = used;
	history->count = count;
	history->last /= 2;
	history->shift++;
	history_set_current(history);
}

static inline uint64_t history_index(const struct history *history, uint64_t time)
{
	return elapsed(history->base, time) >> history->shift;
}

/* Returns how many buckets come before this one. */
static inline size_t history_rank(const struct history *history, uint64_t index)
{
	return (size_t)__builtin_popcountll(history->used & ((UINT64_C(1) << index) - 1));
}

/* Makes sure that there is a bucket for `time`, which for a late event is not the last. */
static COLD int history_open(struct growth *growth, struct summary *summary, uint64_t time)
{
	struct history *history = summary->history;
	int64_t level = level_of(summary->live);
	uint64_t index;
	size_t rank;

	while ((index = history_index(history, time)) >= HISTORY_BUCKETS)
		history_coarsen(history);
	if (history->used >> index & 1)
		return 0;
	if (history->count == history->capacity) {
		history = realloc(history, history_size(2 * (size_t)history->capacity));
		if (!history)
			return -ENOMEM;
		growth->history_memory += history->capacity * sizeof(struct bucket);
		history->capacity *= 2;
		summary->history = history;
	}
	rank = history_rank(history, index);
	if (rank == history->count) {
		history->buckets[rank - 1].close = level;
		history->last = (uint8_t)index;
	}
	memmove(&history->buckets[rank + 1], &history->buckets[rank],
		(history->count++ - rank) * sizeof(struct bucket));
	level = history->buckets[rank - 1].close;
	history->buckets[rank] = (struct bucket){ .peak = level, .close = level };
	history->used |= UINT64_C(1) << index;
	history_set_current(history);
	return 0;
}

/* Returns the bucket that counts what was born at this time. */
static inline struct bucket *birth_bucket(struct history *history, uint64_t born)
{
	if (born >= history->current_from)
		return history->current;
	if (born < history->made)
		return history->buckets;
	return &history->buckets[history_rank(history, history_index(history, born))];
}

/* Tells whether the stack has held objects for long enough to show in a history of the run. */
static inline bool has_lasted(const struct summary *summary, uint64_t time)
{
	return elapsed(summary->since, time) > time / HISTORY_BUCKETS;
}

/* An empty stack starts afresh, unless it is empty only for an instant, as within a realloc. */
static inline bool wants_history(struct summary *summary, uint64_t time)
{
	if (tally_empty(summary->live) &&
	    elapsed(summary->last_death, time) >=
		    elapsed(summary->last_birth, summary->last_death) / 4)
		summary->since = time;
	summary->last_birth = MAX(summary->last_birth, time);
	return has_lasted(summary, time);
}

static inline void count_birth(struct summary *summary, struct bucket *bucket, uint64_t time,
			       struct tally tally)
{
	struct bucket *last = summary->history->current;

	summary->last_birth = MAX(summary->last_birth, time);
	tally_add(&summary->live, tally);
	tally_add(&bucket->survivors, tally);
	last->peak = MAX(last->peak, level_of(summary->live));
}

/* Counts the first birth of a history or of a bucket, or a birth that arrives late. */
static COLD int count_rare_birth(struct growth *growth, struct summary *summary, uint64_t time,
				 struct tally tally)
{
	if ((!summary->history && history_begin(growth, summary, time)) ||
	    history_open(growth, summary, time))
		return -ENOMEM;
	count_birth(summary, birth_bucket(summary->history, time), time, tally);
	return 0;
}

static COLD int add_summary(struct growth *growth, uint32_t stack, uint64_t time)
{
	if (!growth->capacity)
		growth->first_birth = time;
	return ARRAY_RESERVE(growth->summaries, growth->capacity, (size_t)stack + 1);
}

/* A cut range is not a single block, and nor is a sample that stands for several objects. */
static inline bool may_be_resized(struct tally tally)
{
	return tally.bytes >= RESIZE_MIN_SIZE && tally.bytes <= RESIZE_MAX_SIZE &&
	       tally.objects == 1;
}

int growth_born(struct growth *growth, uint32_t stack, uint64_t time, struct tally tally)
{
	struct history *history;
	struct summary *summary;

	time = elapsed(growth->started, time);
	if (unlikely(stack >= growth->capacity) && add_summary(growth, stack, time))
		return -ENOMEM;
	if (may_be_resized(tally))
		resizes_born(&growth->resizes,
			     (struct resize_block){ time, (uint64_t)tally.bytes, stack });
	cells_mark(growth, time, ACTIVITY_BIRTH);
	growth->last_birth = MAX(growth->last_birth, time);

	summary = &growth->summaries[stack];
	history = summary->history;
	if (history && time >= history->current_from && time < history->current_until)
		count_birth(summary, history->current, time, tally);
	else if (history || wants_history(summary, time))
		return count_rare_birth(growth, summary, time, tally);
	else
		tally_add(&summary->live, tally);
	return 0;
}

static inline uint32_t *deaths_after(struct history *history, uint64_t lifetime)
{
	unsigned int bits = 63 - __builtin_clzll(lifetime >> (LIFETIME_SHIFT - 1) | 1);

	return &history->deaths[MIN(bits, LIFETIME_CLASSES - 1)];
}

static inline void count_death(struct history *history, uint64_t lifetime, uint64_t objects)
{
	uint32_t *deaths = deaths_after(history, lifetime);

	*deaths = (uint32_t)MIN(*deaths + objects, UINT32_MAX);
}

static void history_extend_trail(struct history *history, uint64_t time, int64_t level)
{
	if (history->trail.until < history->current_until)
		history->trail = (struct trail){ .from = time, .first_level = level };
	history->trail.until = MAX(history->trail.until, time);
	history->trail.last_level = level;
}

/* Frees that trail a short run must not make its buckets too coarse to judge. */
static COLD void history_follow_death(struct growth *growth, struct summary *summary, uint64_t time)
{
	uint64_t index = history_index(summary->history, time);
	uint64_t silence = elapsed(summary->last_birth, time);
	bool was_burst =
		silence > BURST_SILENCE * elapsed(summary->history->base, summary->last_birth);

	/* If there is no memory for a bucket, only the chart of the level gets coarser. */
	if (index < HISTORY_BUCKETS || silence > GRACE || (was_burst && silence > GRACE / 8))
		(void)history_open(growth, summary, time);
	else
		history_extend_trail(summary->history, time, level_of(summary->live));
}

void growth_died(struct growth *growth, uint32_t stack, uint64_t born, uint64_t time,
		 struct tally tally)
{
	uint64_t lifetime = elapsed(born, time), objects = (uint64_t)MAX(tally.objects, 0);
	struct summary *summary;

	if (unlikely(stack >= growth->capacity))
		return;
	summary = &growth->summaries[stack];
	time = elapsed(growth->started, time);
	born = elapsed(growth->started, born);
	cells_mark(growth, time, ACTIVITY_DEATH);
	if (may_be_resized(tally))
		resizes_died(&growth->resizes,
			     (struct resize_block){ born, (uint64_t)tally.bytes, stack }, time,
			     (uint64_t)summary->live.bytes);
	summary->deaths += objects;
	summary->lifetimes += (double)(int64_t)lifetime * (double)(int64_t)objects;

	if (!summary->history) {
		summary->last_death = time;
		if (summary->live.objects == tally.objects || !has_lasted(summary, time) ||
		    history_begin(growth, summary, time)) {
			tally_subtract(&summary->live, tally);
			return;
		}
	}
	if (unlikely(time >= summary->history->current_until))
		history_follow_death(growth, summary, time);
	tally_subtract(&birth_bucket(summary->history, born)->survivors, tally);
	tally_subtract(&summary->live, tally);
	count_death(summary->history, lifetime, objects);
}

void growth_vanished(struct growth *growth, uint32_t stack, uint64_t born, uint64_t time,
		     struct tally tally)
{
	uint64_t lifetime = elapsed(born, time), objects = (uint64_t)MAX(tally.objects, 0);
	struct summary *summary = stack < growth->capacity ? &growth->summaries[stack] : NULL;
	uint32_t *deaths;

	if (!summary)
		return;
	summary->deaths -= objects;
	summary->lifetimes -= (double)(int64_t)lifetime * (double)(int64_t)objects;
	if (!summary->history)
		return;
	deaths = deaths_after(summary->history, lifetime);
	*deaths -= (uint32_t)MIN(*deaths, objects);
}

void growth_left(struct growth *growth, uint32_t stack, uint64_t born, uint64_t time,
		 struct tally tally, struct tally left)
{
	struct history *history =
		stack < growth->capacity ? growth->summaries[stack].history : NULL;
	struct tally running;

	growth->last_exit = MAX(growth->last_exit, elapsed(growth->started, time));
	/* Other threads may allocate while one waits at the exit. */
	growth->last_exit = MAX(growth->last_exit, growth->last_birth);
	growth->left_objects += tally.objects;
	if (!history)
		return;
	running = growth->summaries[stack].live;
	tally_subtract(&running, left);
	tally_add(&running, tally);
	history->most_running = MAX(history->most_running, level_of(running));
	history->left = left;
	history->left_age = MAX(history->left_age, elapsed(born, time));
}

int64_t summary_level_at(const struct summary *summary, uint64_t time)
{
	const struct history *history = summary->history;
	uint64_t index;

	if (time < (history ? history->base : summary->since))
		return 0;
	index = history ? (time - history->base) >> history->shift : 0;
	if (!history || index >= history->last)
		return level_of(summary->live);
	return history->buckets[__builtin_popcountll(history->used << (63 - index)) - 1].close;
}

struct stack_life growth_life(const struct growth *growth, uint32_t stack)
{
	const struct summary *summary = stack < growth->capacity ? &growth->summaries[stack] : NULL;
	struct stack_life life = { 0 };
	uint64_t age;

	if (!summary || !summary->history)
		return life;
	life.from = summary->history->base;
	life.until = summary->last_birth;
	age = elapsed(life.from, life.until) / LATE_DEATH_PARTS;
	for (size_t i = 1; i < LIFETIME_CLASSES; i++) {
		if (UINT64_C(1) << (LIFETIME_SHIFT + i - 1) >= age)
			life.late_deaths += summary->history->deaths[i];
	}
	return life;
}

bool growth_forget(struct growth *growth, uint32_t stack)
{
	if (stack >= growth->capacity)
		return true;
	if (growth->summaries[stack].history)
		return false;
	growth->summaries[stack] = (struct summary){ 0 };
	return true;
}

void growth_stop(struct growth *growth, uint64_t time)
{
	growth->stopped = MAX(elapsed(growth->started, time), 1);
}
