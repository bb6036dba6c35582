// SPDX-License-Identifier: GPL-2.0
/*
 * This check works from the stacks' histories alone, so it adds no cost to an event. Stacks are
 * compared by the mean size of their blocks. A loss counts only if it is steady, and about as large
 * as the gain.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "net_verdict.h"
#include "turnover.h"
#include "util/search.h"

/* Mean sizes within this factor are alike. */
#define ALIKE_SIZES 1.15
/* A loss of more than this many times the gain has some other cause. */
#define MAX_LOSS 2
/* Gains and losses may differ by this part, and by so many standard errors of sampling. */
#define MISMATCH 0.15
#define SAMPLING_ERRORS 2.5

/* A stack that seems to grow, or one that has less than it had. */
struct party {
	const struct summary *summary;
	double size;
	bool gains;
};

struct balance {
	double gain, loss;
};

/* The buckets show a trail of deaths as one step, so a straight line stands for it here. */
static double level_at(const struct summary *summary, uint64_t time)
{
	const struct trail *trail = &summary->history->trail;
	uint64_t bucket_width = UINT64_C(1) << summary->history->shift;
	double part;

	if (time + bucket_width < trail->from || time >= trail->until)
		return (double)summary_level_at(summary, time);
	part = (double)elapsed(trail->from, time) / (double)(trail->until - trail->from + 1);
	return (double)trail->first_level + part * (double)(trail->last_level - trail->first_level);
}

static double change_of(const struct summary *summary, uint64_t from, uint64_t to)
{
	return level_at(summary, to) - level_at(summary, from);
}

/* Returns the stack's loss, or 0 unless it has lost something in each third of the stretch. */
static double steady_loss(const struct summary *summary, uint64_t from, uint64_t to)
{
	uint64_t third = elapsed(from, to) / 3;

	for (uint64_t i = 0; i < 3; i++) {
		if (change_of(summary, from + i * third, from + (i + 1) * third) >= 0)
			return 0;
	}
	return -change_of(summary, from, to);
}

static bool has_lost(const struct summary *summary)
{
	for (size_t i = 0; i < summary->history->count; i++) {
		if (summary->history->buckets[i].peak > summary->live.bytes)
			return true;
	}
	return false;
}

static struct party party_of(const struct growth *growth, const struct row *row)
{
	const struct summary *summary =
		row->stack->id < growth->capacity ? &growth->summaries[row->stack->id] : NULL;

	if (row->stack->space != SPACE_HEAP || !summary || !summary->history ||
	    summary->live.bytes <= 0 || summary->live.objects <= 0 || tally_empty(row->live))
		return (struct party){ 0 };
	return (struct party){ summary, (double)summary->live.bytes / (double)summary->live.objects,
			       row_may_be_replacing(row) && !row->evidence.replacing };
}

static int by_size(const void *left, const void *right)
{
	const struct party *a = left, *b = right;

	if (a->size < b->size || a->size > b->size)
		return COMPARE(a->size, b->size);
	return COMPARE(a->summary, b->summary) ?: COMPARE(b->gains, a->gains);
}

/* `parties` are in order of size, and a stack with several rows is there several times. */
static struct balance balance_around(const struct party *parties, size_t count, double size,
				     uint64_t from, uint64_t to)
{
	struct balance balance = { 0 };
	size_t first = SEARCH_FIRST(i, count, parties[i].size >= size / ALIKE_SIZES);

	for (size_t i = first; i < count && parties[i].size <= size * ALIKE_SIZES; i++) {
		if (i > first && parties[i].summary == parties[i - 1].summary)
			continue;
		if (parties[i].gains)
			balance.gain += MAX(change_of(parties[i].summary, from, to), 0);
		else
			balance.loss += steady_loss(parties[i].summary, from, to);
	}
	return balance;
}

static void judge_row(const struct growth *growth, const struct profile *profile, struct row *row,
		      const struct party *parties, size_t count)
{
	struct party own = party_of(growth, row);
	struct stack_life life = growth_life(growth, row->stack->id);
	uint64_t from = life.from + elapsed(life.from, life.until) / 4;
	struct balance balance;
	double gain, net, error;

	if (!own.gains)
		return;
	gain = change_of(own.summary, from, life.until);
	balance = balance_around(parties, count, own.size, from, life.until);
	net = balance.gain - balance.loss;
	error = MISMATCH * balance.loss +
		SAMPLING_ERRORS * sqrt((balance.gain + balance.loss) *
				       (double)profile->origin.sample_interval);
	if (gain <= 0 || balance.loss < gain / 2 || balance.loss > MAX_LOSS * balance.gain)
		return;
	/*
	 * A leak beside the cache frees no blocks of its own, so the loss explains other stacks'
	 * gain.
	 */
	if (life.late_deaths <= LATE_DEATH_PART * (double)own.summary->live.objects &&
	    balance.gain - gain >= FITTING_PART * balance.loss)
		return;
	net -= balance.gain - gain;
	row_keep_net_part(row, net > error ? net / gain : 0, OPEN_NONE);
}

int handover_judge(const struct growth *growth, struct profile *profile)
{
	struct party *parties = calloc(profile->row_count + 1, sizeof(*parties));
	size_t count = 0;

	if (!parties)
		return -ENOMEM;
	for (size_t i = 0; i < profile->row_count; i++) {
		struct party party = party_of(growth, &profile->rows[i]);

		if (party.summary && (party.gains || has_lost(party.summary)))
			parties[count++] = party;
	}
	qsort(parties, count, sizeof(*parties), by_size);
	for (size_t i = 0; i < profile->row_count; i++)
		judge_row(growth, profile, &profile->rows[i], parties, count);
	free(parties);
	return 0;
}
