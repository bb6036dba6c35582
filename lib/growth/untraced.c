// SPDX-License-Identifier: GPL-2.0
/*
 * The measure is the floor: the level below which that memory has not fallen since. A garbage
 * collector's sawtooth does not raise it, and a warm-up raises it only at first.
 */
#include "untraced.h"

#include <errno.h>
#include <stdlib.h>

#include "growth_internal.h"
#include "util/base.h"
#include "util/units.h"

/* What the allocator may take for itself with each traced block. */
#define BLOCK_OVERHEAD 32

/* The floor must rise by this part of what was resident before, within these limits. */
#define MIN_RISE_PART 0.03
#define LEAST_RISE (2.0 * MIB)
#define AMPLE_RISE (16.0 * MIB)
/* Each of the last three quarters must have this part of the rise. */
#define FAIR_PART 0.1
/* Growth may also have begun after a half or three quarters of the run. */
#define LATE_STARTS 2
/* With fewer events than this during the growth, silence does not mean that the target is idle. */
#define MIN_WORK 16
/* A program's teardown may take its run time divided by this, within the limits below. */
#define TEARDOWN_PARTS 8
#define MIN_TEARDOWN (250 * MILLISECOND)
#define MAX_TEARDOWN MINUTE

static enum memory_part largest_part(const int64_t memory[MEMORY_PARTS])
{
	enum memory_part largest = MEMORY_ALLOCATOR;

	for (enum memory_part part = MEMORY_ANONYMOUS; part < MEMORY_FILES; part++) {
		if (memory[part] > memory[largest])
			largest = part;
	}
	return largest;
}

void untraced_note(struct untraced_history *history, uint64_t time,
		   const int64_t memory[MEMORY_PARTS], struct tally traced)
{
	double overhead, level;

	/*
	 * An allocator also keeps about as much free memory as traced blocks have ever needed.
	 * Those that replace older ones count too, since they may come from another thread's arena.
	 */
	history->most_traced = MAX(history->most_traced, traced.bytes);
	overhead = BLOCK_OVERHEAD * (double)MAX(traced.objects, 0) + (double)history->most_traced;
	level = -MIN(overhead, MAX((double)memory[MEMORY_ALLOCATOR], 0));
	for (enum memory_part part = MEMORY_ALLOCATOR; part < MEMORY_FILES; part++)
		level += (double)memory[part];
	time = history->last_change = MAX(history->last_change, time);
	for (; time >> history->shift >= UNTRACED_PERIODS; history->shift++) {
		for (size_t i = 0; i < UNTRACED_PERIODS; i++)
			history->levels[i] = history->levels[MIN(2 * i + 1, UNTRACED_PERIODS - 1)];
	}
	for (size_t i = time >> history->shift; i < UNTRACED_PERIODS; i++)
		history->levels[i] = level < 0 ? -to_count(-level) : to_count(level);
	if (history->levels[UNTRACED_PERIODS - 1] > history->highest) {
		history->highest = history->levels[UNTRACED_PERIODS - 1];
		history->largest_at_highest = largest_part(memory);
	}
}

void untraced_note_exit(struct untraced_history *history, uint64_t time)
{
	history->last_exit = MAX(history->last_exit, time);
}

static size_t period_of(const struct untraced_history *history, uint64_t time)
{
	return MIN(time >> history->shift, UNTRACED_PERIODS - 1);
}

static double floor_at(const struct untraced_history *history, uint64_t time)
{
	int64_t lowest = INT64_MAX;

	for (size_t i = period_of(history, time); i < UNTRACED_PERIODS; i++)
		lowest = MIN(lowest, history->levels[i]);
	return (double)lowest;
}

static double peak_by(const struct untraced_history *history, uint64_t time)
{
	int64_t highest = 0;

	for (size_t i = 0; i <= period_of(history, time); i++)
		highest = MAX(highest, history->levels[i]);
	return (double)highest;
}

/* Returns the last time at which the floor rose by more than that of a flat process does. */
static uint64_t last_rise(const struct untraced_history *history)
{
	double last = (double)history->levels[UNTRACED_PERIODS - 1];
	uint64_t time = 0;

	while (time < history->last_change && floor_at(history, time) < (1 - FAIR_PART / 4) * last)
		time += UINT64_C(1) << history->shift;
	return time;
}

/* The first quarter of the stretch is a warm-up. */
static bool rises_in(const struct untraced_history *history, uint64_t from, uint64_t to,
		     struct profile *profile)
{
	double needed = MIN_RISE_PART * (double)profile->memory[MEMORY_BEFORE];
	uint64_t quarter = elapsed(from, to) / 4;
	double floors[4], rise, new_height;

	for (size_t i = 0; i < ARRAY_SIZE(floors); i++)
		floors[i] = floor_at(history, from + (i + 1) * quarter);
	rise = floors[3] - floors[0];
	/* To regain an earlier level is only one more tooth of a sawtooth. */
	new_height = peak_by(history, to) - peak_by(history, from + quarter);
	if (3 * quarter < MIN_EVIDENCE || new_height < rise / 4 ||
	    rise < MIN(MAX(needed, LEAST_RISE), AMPLE_RISE))
		return false;
	for (size_t i = 1; i < ARRAY_SIZE(floors); i++) {
		if (floors[i] - floors[i - 1] < FAIR_PART * rise)
			return false;
	}
	profile->untraced = (struct untraced_growth){
		.bytes = to_count(MAX(floors[3] - MAX(floor_at(history, from), 0), rise)),
		.per_hour = to_count(rise / (double)(3 * quarter) * (double)HOUR),
		.span = to - from,
	};
	return true;
}

static bool rises_until(const struct untraced_history *history, uint64_t end, int late_starts,
			struct profile *profile)
{
	for (int halvings = 0; halvings <= late_starts; halvings++) {
		if (rises_in(history, end - (end >> halvings), end, profile))
			return true;
	}
	return false;
}

static bool rises(const struct untraced_history *history, const struct run_clock *run, uint64_t end,
		  int late_starts, struct profile *profile)
{
	uint64_t stop = MIN(last_rise(history), end);

	if ((double)history->levels[UNTRACED_PERIODS - 1] < LEAST_RISE)
		return false;
	if (rises_until(history, end, late_starts, profile))
		return true;
	/* Idle time is no evidence that the growth has stopped. */
	return run_work(run, stop / 2, stop) >= MIN_WORK &&
	       rises_until(history, end - run_idleness(run, stop / 2, stop, end).length,
			   late_starts, profile);
}

/*
 * What a program releases on its way out says nothing about its life. So the history is judged once
 * more, as it stood at its highest shortly before the exit. That growth must span the whole run.
 */
static bool rose_until_teardown(const struct untraced_history *history, const struct run_clock *run,
				struct profile *profile)
{
	uint64_t exited = history->last_exit;
	uint64_t teardown = MIN(MAX(exited / TEARDOWN_PARTS, MIN_TEARDOWN), MAX_TEARDOWN);
	size_t top = period_of(history, elapsed(teardown, exited));
	struct untraced_history before = *history;

	if (!exited || run->growth->last_birth > exited + teardown)
		return false;
	for (size_t i = top; i <= period_of(history, exited); i++) {
		if (history->levels[i] > history->levels[top])
			top = i;
	}
	if (history->levels[top] <= history->levels[UNTRACED_PERIODS - 1])
		return false;
	for (size_t i = top; i < UNTRACED_PERIODS; i++)
		before.levels[i] = history->levels[top];
	before.last_change = MIN((uint64_t)(top + 1) << history->shift, exited);
	return rises(&before, run, before.last_change, 0, profile);
}

int untraced_judge(const struct untraced_history *history, const struct growth *growth,
		   struct profile *profile)
{
	struct run_clock *run;

	if ((double)history->highest < LEAST_RISE)
		return 0;
	run = run_clock_new(growth, profile->time);
	if (!run)
		return -ENOMEM;
	if (rises(history, run, MAX(run->horizon, history->last_change), LATE_STARTS, profile))
		profile->untraced.part = largest_part(profile->memory);
	else if (rose_until_teardown(history, run, profile))
		profile->untraced.part = history->largest_at_highest;
	free(run);
	return 0;
}
