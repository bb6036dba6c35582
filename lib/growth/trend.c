// SPDX-License-Identifier: GPL-2.0
/*
 * The shape of growth. The measure is the centre of the gains within their stretch: 0.5 for a
 * constant rate, and the nearer to 0 the sooner they die away. tests/unit/growth.c measures how
 * often the thresholds below are right.
 */
#include "trend.h"

#include <stdlib.h>

#include "util/base.h"

#define WARM_UP 0.25 /* the part of the stretch that is ignored */
#define OUTLIER 4 /* no gain weighs more than this many times the median */
#define MAX_PAUSE 0.5 /* the longest pause between two gains, as a part of the stretch */

/* This is the centre of a constant rate that stopped for the last 28%, or that fell by 5/6. */
#define STEADY_CENTRE 0.36
#define STEADY_GAINS 6

/* Few steps scatter more, so they get more room. */
#define STEP_CENTRE 0.3
#define STEPS 4
#define STEP_APART 0.01 /* gains closer than this part of the stretch are one step */
#define STEP_OVERDUE 2 /* the steps have ended after this many times the longest pause */

#define FAIR_PART 0.125

struct shape {
	double centre;
	double longest_pause;
	size_t steps;
	bool ends_in_outlier;
};

static double middle(const struct gain *gain)
{
	return (gain->from + gain->to) / 2;
}

static int compare_amounts(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static double median_amount(const struct gain *gains, size_t count)
{
	double amounts[TREND_MAX_GAINS];

	for (size_t i = 0; i < count; i++)
		amounts[i] = gains[i].amount;
	qsort(amounts, count, sizeof(*amounts), compare_amounts);
	return amounts[count / 2];
}

/* Measures the gains from `first` on, in the stretch from there to the end, which is not empty. */
static struct shape measure(const struct trend *trend, size_t first)
{
	const struct gain *gains = trend->gains + first;
	size_t count = trend->count - first;
	double cap = OUTLIER * median_amount(gains, count), length = trend->end - gains->from;
	struct shape shape = { .steps = 1, .ends_in_outlier = gains[count - 1].amount > cap };
	double total = 0;

	for (size_t i = 0; i < count; i++) {
		double weight = MIN(gains[i].amount, cap);
		double pause = i ? (gains[i].from - gains[i - 1].to) / length : 0;

		total += weight;
		shape.centre += weight * (middle(&gains[i]) - gains->from) / length;
		shape.longest_pause = MAX(shape.longest_pause, pause);
		shape.steps += pause > STEP_APART;
	}
	shape.centre /= total;
	return shape;
}

static size_t first_after_warm_up(const struct trend *trend)
{
	double warm = trend->begin + WARM_UP * (trend->end - trend->begin);
	size_t first = 0;

	while (first < trend->count && middle(&trend->gains[first]) < warm)
		first++;
	return first;
}

bool trend_is_steady(const struct trend *trend, struct rise *rise)
{
	size_t first = first_after_warm_up(trend), onset = first;
	const struct gain *gains = trend->gains;
	struct shape shape;
	double usual_pause;

	if (trend->count - first < STEADY_GAINS || trend->end <= gains[first].from)
		return false;
	shape = measure(trend, first);
	usual_pause = MAX(2 * shape.longest_pause, STEP_APART) * (trend->end - gains[first].from);
	while (onset && gains[onset].from - gains[onset - 1].to <= usual_pause)
		onset--;
	*rise = (struct rise){ first, onset, shape.ends_in_outlier };
	return shape.centre >= STEADY_CENTRE && shape.longest_pause <= MAX_PAUSE &&
	       trend->end - gains[onset].from >= trend->min_span;
}

bool trend_is_stepwise(const struct trend *trend, struct rise *rise)
{
	struct shape shape;
	double length, silence;

	if (trend->count < STEPS)
		return false;
	length = trend->end - trend->gains->from;
	if (length <= 0 || length < trend->min_span)
		return false;
	shape = measure(trend, 0);
	silence = (trend->end - trend->gains[trend->count - 1].to) / length;
	*rise = (struct rise){ .ends_in_outlier = shape.ends_in_outlier };
	return shape.steps >= STEPS && shape.centre >= STEP_CENTRE &&
	       shape.longest_pause <= MAX_PAUSE && silence <= STEP_OVERDUE * shape.longest_pause;
}

bool trend_is_even(const struct trend *trend)
{
	double quarters[3] = { 0 }, total = 0, quarter = (trend->end - trend->begin) / 4;

	for (size_t i = first_after_warm_up(trend); i < trend->count; i++) {
		double place = middle(&trend->gains[i]) - trend->begin;

		quarters[(place >= 2 * quarter) + (place >= 3 * quarter)] += trend->gains[i].amount;
		total += trend->gains[i].amount;
	}
	return MIN(quarters[0], MIN(quarters[1], quarters[2])) >= FAIR_PART * total;
}
