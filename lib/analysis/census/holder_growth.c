// SPDX-License-Identifier: GPL-2.0
/*
 * The shortest path to a block changes as its neighbours come and go. So only the net gain of a
 * root is growth. It is shared out among the labels that have gained, and then among their rows,
 * the largest first. All other gains are offset. Each group of lost blocks counts as a root.
 *
 * A stale pointer can also move blocks from one root to another, which looks just like one that
 * leaks while the other shrinks. So growth is sure only as far as its label has grown over all
 * roots.
 */
#include "holder_growth.h"

#include "holdings.h"
#include "util/base.h"

static struct tally gain_within(struct tally change, struct tally limit)
{
	if (change.bytes < 0 || limit.bytes < 0)
		return (struct tally){ 0 };
	return (struct tally){ MIN(change.bytes, limit.bytes),
			       MAX(0, MIN(change.objects, limit.objects)) };
}

static void forget_growth(struct row *row)
{
	row->evidence.offset = gain_within(row->live, row->live);
	row->evidence.per_hour = (struct tally){ 0 };
	row->evidence.span = 0;
	/* Two looks do tell whether something has grown. */
	row->evidence.too_short = false;
	if (row->evidence.excuse == EXCUSE_MOVED)
		row->evidence.excuse = EXCUSE_NONE;
	if (row->verdicts && !(row->verdicts & VERDICT_UNREACHABLE))
		row->verdicts = VERDICT_RETAINED;
}

static void note_growth(struct row *row, struct tally growth, uint64_t span)
{
	tally_subtract(&row->evidence.offset, growth);
	if (row->verdicts != VERDICT_RETAINED)
		return;
	row->verdicts = VERDICT_GROWING;
	row->evidence.span = span;
	if (span)
		row->evidence.per_hour = tally_per_hour(growth, span);
}

static void share_out(struct profile *profile, const struct holding_part *label, struct tally left)
{
	for (size_t i = 0; i < label->row_count && left.bytes > 0; i++) {
		struct row *row = &profile->rows[label->rows[i] - profile->rows];
		struct tally growth = gain_within(row->live, left);

		note_growth(row, growth, profile_compared_span(profile));
		tally_subtract(&left, growth);
	}
}

static int judge_holding(struct profile *profile, const struct holding *holding)
{
	struct tally left = holding->live;
	struct holding_parts labels;
	int err = holding_parts_make(&labels, holding->rows, holding->row_count, PARTS_BY_LABEL);

	for (size_t i = 0; !err && i < labels.count && left.bytes > 0; i++) {
		struct tally growth = gain_within(labels.items[i].all, left);

		share_out(profile, &labels.items[i], growth);
		tally_subtract(&left, growth);
	}
	holding_parts_release(&labels);
	return err;
}

/* A row has the excuse if moves could explain more than half of its growth. */
static void excuse_moves_of(struct profile *profile, const struct holding_part *label)
{
	int64_t left = MAX(label->all.bytes, 0);

	for (size_t i = 0; i < label->row_count; i++) {
		struct row *row = &profile->rows[label->rows[i] - profile->rows];
		int64_t growth = profile_net_weight(profile, row);

		if (row->verdicts != VERDICT_GROWING)
			continue;
		if (left < growth - growth / 2)
			row->evidence.excuse = EXCUSE_MOVED;
		else
			left -= MIN(left, growth);
	}
}

static int excuse_moves(struct profile *profile, const struct holdings *holdings)
{
	struct holding_parts labels;
	int err = holding_parts_make(&labels, holdings->rows, profile->row_count, PARTS_BY_LABEL);

	for (size_t i = 0; !err && i < labels.count; i++)
		excuse_moves_of(profile, &labels.items[i]);
	holding_parts_release(&labels);
	return err;
}

int holder_growth_judge(struct profile *difference)
{
	struct holdings holdings;
	int err = holdings_make(&holdings, difference);

	for (size_t i = 0; i < difference->row_count; i++)
		forget_growth(&difference->rows[i]);
	for (size_t i = 0; !err && i < holdings.count; i++)
		err = judge_holding(difference, &holdings.items[i]);
	if (!err)
		err = excuse_moves(difference, &holdings);
	holdings_release(&holdings);
	profile_finish(difference);
	return err;
}
