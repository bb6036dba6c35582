/* SPDX-License-Identifier: GPL-2.0 */
/* What the heap's and the kernel's checks of net growth share. It is private to this folder. */
#pragma once

#include "growth_internal.h"
#include "util/base.h"

/*
 * All of a stack's gain is net if the gain that is still unexplained is at least this part of it.
 */
#define FITTING_PART 0.75
/* A stack replaces its own objects, as a cache does, if this part of them has died late. */
#define LATE_DEATH_PART 0.002
/*
 * A stack with no late death is unlike the others of its size if, at their rate, it would have had
 * this many.
 */
#define EXPECTED_DEATHS 8

/* Leaves a growing row with this part of its rate. With none, it is no longer growing. */
static inline void row_keep_net_part(struct row *row, double part, enum open_question open)
{
	struct evidence *evidence = &row->evidence;

	if (part >= 1)
		return;
	part = MAX(part, 0);
	evidence->per_hour.bytes = to_count(part * (double)evidence->per_hour.bytes);
	evidence->per_hour.objects = to_count(part * (double)evidence->per_hour.objects);
	evidence->replacing = open ? 0 : (uint64_t)to_count(100 * (1 - part));
	if (part > 0)
		return;
	evidence->span = 0;
	row->verdicts = VERDICT_RETAINED;
	evidence->open = open;
}

/* An unreachable object replaces nothing. A row that idle time leaves open may be decided here. */
static inline bool row_may_be_replacing(const struct row *row)
{
	return row->verdicts == VERDICT_GROWING || row->evidence.open == OPEN_IDLE;
}
