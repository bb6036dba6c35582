/* SPDX-License-Identifier: GPL-2.0 */
/* Tells whether a series of gains keeps coming, as a leak's do, or dies away, as a warm-up's do. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TREND_MAX_GAINS 64

/* Places are in any one unit of time. */
struct trend {
	struct gain {
		double from, to;
		double amount; /* above 0 */
	} gains[TREND_MAX_GAINS]; /* in order */
	size_t count;
	double begin, end; /* of the stretch in which gains could be seen */
	double min_span; /* growth that has gone on for less than this is no trend */
};

/* How a trend grows. */
struct rise {
	size_t first; /* the gain from which the rate is to be taken */
	size_t onset; /* the gain with which it began */
	bool ends_in_outlier; /* the last gain is out of proportion */
};

/* Tells whether there are many gains that do not slacken. The first quarter is ignored. */
bool trend_is_steady(const struct trend *trend, struct rise *rise);

/* Tells whether a few separate gains have come from the very beginning, with no sign of an end. */
bool trend_is_stepwise(const struct trend *trend, struct rise *rise);

/* Tells whether each of the last three quarters has a fair part of the gains. */
bool trend_is_even(const struct trend *trend);
