// SPDX-License-Identifier: GPL-2.0
/* Adds up the rows of a finished profile, which lie together by space and by certainty. */
#include "totals.h"

static void add_row(struct space_total *total, const struct row *row)
{
	if (!total->row_count++)
		total->rows = row;
	if (row->uncertainty) {
		tally_add(&total->uncertain, row->live);
		return;
	}
	tally_add(&total->certain, row->live);
	tally_add(&total->before, row->before);
	total->certain_rows++;
}

struct totals profile_totals(const struct profile *finished)
{
	struct totals totals = { 0 };
	size_t next = 0;

	for (enum space_kind kind = 0; kind < SPACE_KINDS; kind++) {
		struct space_total total = { .kind = kind };

		while (next < finished->row_count && finished->rows[next].stack->space == kind)
			add_row(&total, &finished->rows[next++]);
		if (total.row_count || finished->origin.spaces & 1U << kind)
			totals.spaces[totals.count++] = total;
	}
	if (!totals.count)
		totals.count = 1;
	return totals;
}

bool profile_is_blind(const struct profile *profile)
{
	/* kmemleak sees the frees of the whole system, which say nothing of its target. */
	bool own_frees = profile->counts.frees && !(profile->origin.traits & ORIGIN_FOREIGN_FREES);

	/* A census looks at the memory itself, so to find no block is an answer. */
	if (profile_is_census(profile))
		return false;
	for (size_t i = 0; i < profile->suppressed_count; i++) {
		if (!tally_empty(profile->suppressed[i].matched))
			return false;
	}
	/* A difference with a blind side has MISSING_INPUT instead. */
	return !profile->difference && !profile->counts.allocations && !own_frees &&
	       !profile->row_count;
}

bool rows_have_live(const struct row *rows, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!tally_empty(rows[i].live))
			return true;
	}
	return false;
}
