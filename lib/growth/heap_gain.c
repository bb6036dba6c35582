// SPDX-License-Identifier: GPL-2.0
/*
 * Judges the gain of a sampled heap as a whole, when no stack has been found to grow. If the heap
 * gains steadily all the same, the suspects are left open. With no suspect, it is growth in no
 * stack.
 */
#include "changes.h"
#include "net_verdict.h"
#include "turnover_check.h"
#include "util/units.h"

/* A gain of the whole heap needs this size, and this part of it in each half of the run. */
#define LEAST_HEAP_GAIN (64.0 * KIB)
#define HALF_PART 0.25
/* The gain needs fewer standard errors if resident size has grown as much, within this factor. */
#define CONFIRMED_ERRORS 2
#define CONFIRMING_FACTOR 2.5
/* One class may show the gain more clearly. It needs more errors, since it is one of many. */
#define CLASS_ERRORS 7

static bool has_steady_class(const struct heap_check *check, double heap_gain)
{
	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		struct drift drift =
			changes_drift(check->classes[i].net_changes, check->turnover->point_count);

		if (drift.total > MAX(LEAST_HEAP_GAIN, CLASS_ERRORS * drift.error) &&
		    drift.total < CONFIRMING_FACTOR * heap_gain)
			return true;
	}
	return false;
}

/* Returns what the counts of all classes together have gained steadily, or else 0. */
static double steady_heap_gain(const struct heap_check *check)
{
	size_t count = check->turnover->point_count;
	double changes[TURNOVER_POINTS] = { 0 }, halves[2] = { 0 }, suspected = 0;
	double resident = resident_gain(check->profile);
	struct drift drift;
	bool is_confirmed;

	for (size_t point = 0; point < count; point++) {
		changes[point] = counts_at(check->turnover, point)->passing -
				 counts_at(check->turnover, point + 1)->passing;
		for (unsigned int i = 1; i < SIZE_CLASSES; i++)
			changes[point] += change_of(counts_at(check->turnover, point)->net,
						    counts_at(check->turnover, point + 1)->net, i);
	}
	changes_trim(changes, count);
	for (size_t point = 0; point < count; point++)
		halves[2 * point >= count] += changes[point];
	for (size_t i = 0; i < check->count; i++)
		suspected += check->suspects[i].gain;
	drift = changes_drift(changes, count);
	if (drift.total < LEAST_HEAP_GAIN || MIN(halves[0], halves[1]) < HALF_PART * drift.total)
		return 0;
	if (has_steady_class(check, drift.total))
		return drift.total;
	if (drift.total < MIN_NET_PART * suspected)
		return 0;
	/* Beside exact counts, the resident size only repeats their ups and downs. */
	is_confirmed = check->turnover->count_interval > 1 &&
		       resident < CONFIRMING_FACTOR * drift.total &&
		       drift.total < CONFIRMING_FACTOR * resident;
	return drift.total > (is_confirmed ? CONFIRMED_ERRORS : STEADY_ERRORS) * drift.error ?
		       drift.total :
		       0;
}

void heap_gain_judge(struct heap_check *check, struct profile *profile)
{
	uint64_t span = elapsed(check->turnover->started, profile->time);
	double gain;

	for (size_t i = 0; i < check->count; i++) {
		if (check->suspects[i].net_part > 0)
			return;
	}
	gain = steady_heap_gain(check);
	if (gain <= 0 || span < MIN_EVIDENCE)
		return;
	for (size_t i = 0; i < check->count; i++)
		check->suspects[i].open = OPEN_TURNOVER;
	if (!check->count && !profile->untraced.bytes)
		profile->untraced = (struct untraced_growth){
			.bytes = to_count(gain),
			.per_hour = to_count(gain / (double)span * (double)HOUR),
			.span = span,
			.part = MEMORY_ALLOCATOR,
		};
}
