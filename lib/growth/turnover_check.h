/* SPDX-License-Identifier: GPL-2.0 */
/* The state of one check of a heap's net growth, for turnover_verdict.c and heap_gain.c. */
#pragma once

#include "turnover_internal.h"

/* A drift of this many standard errors is steady. */
#define STEADY_ERRORS 5
/* A net gain of less than this part of the traced gain counts as none. */
#define MIN_NET_PART 0.02

struct class_state {
	double size;
	double traced, replaced;
	double unexplained; /* the net gain that no stack accounts for so far */
	double explained;
	double open_gain; /* the gain of the suspects that are left for the last step */
	double late_deaths;
	double net_changes[TURNOVER_POINTS]; /* after changes_trim() */
};

/* A stack that seems to grow. */
struct suspect {
	uint32_t stack;
	const struct stack_classes *classes; /* NULL if it has none that are counted */
	struct stack_life life;
	double gain, blocks;
	bool replaces_own;
	struct drift net; /* the drift of its classes, each weighted by the stack's part in it */
	bool fits, is_decided;
	double net_part;
	enum open_question open;
};

struct heap_check {
	const struct turnover *turnover;
	const struct profile *profile;
	double sample_interval;
	struct class_state classes[SIZE_CLASSES];
	size_t count;
	struct suspect suspects[];
};

/* The point after the last is the present. */
static inline const struct class_counts *counts_at(const struct turnover *turnover, size_t point)
{
	return point < turnover->point_count ? &turnover->points[point] : &turnover->now;
}

static inline double change_of(const int64_t *before, const int64_t *after, unsigned int size_class)
{
	return ((double)after[size_class] - (double)before[size_class]) *
	       (double)size_class_limit(size_class);
}

static inline double resident_gain(const struct profile *profile)
{
	double grown = 0;

	for (enum memory_part part = MEMORY_TRACED; part <= MEMORY_ANONYMOUS; part++)
		grown += (double)profile->memory[part];
	return grown;
}

/* Takes a check whose suspects have all been decided. */
void heap_gain_judge(struct heap_check *check, struct profile *profile);
