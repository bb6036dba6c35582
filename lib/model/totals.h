/* SPDX-License-Identifier: GPL-2.0 */
/* What a profile adds up to. Each space has totals of its own, and they are never added. */
#pragma once

#include "profile.h"

struct space_total {
	enum space_kind kind;
	struct tally certain, uncertain;
	struct tally before; /* in a difference: what the certain rows had before */
	/* The space's rows in a finished profile: the certain ones, then the uncertain ones. */
	const struct row *rows;
	size_t certain_rows, row_count;
};

/* The spaces that were watched or have rows, in their order. There is at least one. */
struct totals {
	struct space_total spaces[SPACE_KINDS];
	size_t count;
};

struct totals profile_totals(const struct profile *finished);

/* Returns the strongest verdict of a row. A row that has none counts as retained. */
static inline enum verdict row_verdict(const struct row *row)
{
	if (row->verdicts & VERDICT_UNREACHABLE)
		return VERDICT_UNREACHABLE;
	return row->verdicts & VERDICT_GROWING ? VERDICT_GROWING : VERDICT_RETAINED;
}

/* Tells whether the kernel can take a row's memory back when it needs to. */
static inline bool row_is_reclaimable(const struct row *row)
{
	return (row->stack->reclaimable || row->with_inode) &&
	       row_verdict(row) != VERDICT_UNREACHABLE;
}

/* Tells whether the evidence holds no trace of the target, so that it proves nothing. */
bool profile_is_blind(const struct profile *profile);

/* Tells whether any of these rows has something live. */
bool rows_have_live(const struct row *rows, size_t count);
