// SPDX-License-Identifier: GPL-2.0
/*
 * Each space is judged by itself. A gate passes only if it would also pass were every uncertain
 * object a leak. In a difference, decreases do not offset increases, except under one root of a
 * census.
 *
 * The stack that stands for all beyond --max-memory may hold anything: leaks, or suppressed blocks.
 * So it can unsettle a gate, and never fail one.
 */
#include "judgement.h"

#include <string.h>

#include "census/holdings.h"
#include "model/totals.h"
#include "util/base.h"

/* A leak of this many sampling intervals has a sample 19 times in 20. */
#define INTERVALS_TO_SEE 3

/* Saturates, since a sum that wrapped around would let the gate pass. */
static void add_positive(int64_t *sum, int64_t part)
{
	if (part > 0 && __builtin_add_overflow(*sum, part, sum))
		*sum = INT64_MAX;
}

static void add_growth(struct tally *sum, struct tally part)
{
	if (part.bytes < 0)
		return;
	add_positive(&sum->bytes, part.bytes);
	add_positive(&sum->objects, part.objects);
}

static bool is_overflow(const struct row *row)
{
	return row->stack->detail == STACK_OVERFLOW;
}

/* In a difference, an unreachable row may also hold growth that is reachable. */
static struct tally counted_part(struct gate_rule rule, const struct row *row)
{
	struct tally part = row->live;

	if (rule.verdict == VERDICT_UNREACHABLE ||
	    (rule.verdict == VERDICT_GROWING && !(row->verdicts & VERDICT_GROWING)))
		tally_subtract(&part, row->evidence.reachable);
	tally_subtract(&part, row->evidence.offset);
	return part;
}

static bool surely_counts(struct gate_rule rule, const struct row *row)
{
	return !row->uncertainty && !row->evidence.excuse && !is_overflow(row) &&
	       row_verdict(row) >= rule.verdict;
}

static bool may_count(const struct judgement *judgement, const struct row *row)
{
	/* A row with no verdict, or whose objects are no longer tracked, may be anything. */
	if (!row->verdicts || row->uncertainty == UNCERTAINTY_EVICTED)
		return true;
	/* A scan's result for an uncertain object is not kept, so it may have been unreachable. */
	if (row->uncertainty && judgement->profile->origin.traits & ORIGIN_SCANS)
		return true;
	/* One stack may grow among many that do not, or where the evidence leaves it open. */
	if ((is_overflow(row) || evidence_is_open(&row->evidence)) &&
	    judgement->rule.verdict == VERDICT_GROWING)
		return true;
	return row_verdict(row) >= judgement->rule.verdict;
}

/* Returns the blocks that had no holder in the earlier census, and may be under any root now. */
static struct tally found_since(const struct profile *profile, const struct row *row)
{
	struct tally found = { 0 };

	if (profile_is_census(profile) && !strcmp(holder_path_root(row->stack), UNKNOWN_HOLDER))
		tally_subtract(&found, row->live);
	return found;
}

static struct tally at_least(const struct judgement *judgement, const struct space_total *space)
{
	struct tally sum = { 0 }, hidden_before = { 0 };

	/* Without the allocator's records, any block of a census may be free memory. */
	if (profile_lacks(judgement->profile, MISSING_RECORDS))
		return sum;
	/* A census that has not read RAM may have missed all that another one finds. */
	if (profile_lacks(judgement->profile, MISSING_RAM))
		return sum;
	for (const struct row *row = space->rows; row < space->rows + space->row_count; row++) {
		add_growth(&hidden_before, found_since(judgement->profile, row));
		if (surely_counts(judgement->rule, row))
			add_growth(&sum, counted_part(judgement->rule, row));
		else if (is_overflow(row))
			add_growth(&hidden_before, row->before);
	}
	/* A stack that looks new may have been among the overflow of the earlier side. */
	tally_subtract(&sum, hidden_before);
	return sum.bytes < 0 ? (struct tally){ 0 } : sum;
}

static struct tally at_most(const struct judgement *judgement, const struct space_total *space)
{
	struct tally sum = { 0 };

	for (const struct row *row = space->rows; row < space->rows + space->row_count; row++) {
		struct tally growth = counted_part(judgement->rule, row);

		if (is_overflow(row))
			tally_add(&growth, row->before);
		if (may_count(judgement, row))
			add_growth(&sum, growth);
	}
	return sum;
}

typedef struct tally measure_fn(const struct judgement *judgement, const struct space_total *space);

static bool find_excess(struct judgement *judgement, measure_fn *measure)
{
	struct totals totals = profile_totals(judgement->profile);
	int64_t limit = judgement->rule.limit;
	bool found = false;

	for (size_t i = 0; i < totals.count; i++) {
		struct tally tally = measure(judgement, &totals.spaces[i]);

		if (tally.bytes > limit || (!limit && tally.objects > 0)) {
			judgement->over[totals.spaces[i].kind] = tally;
			found = true;
		}
	}
	return found;
}

static enum gate_obstacle find_obstacle(struct judgement *judgement)
{
	const struct profile *profile = judgement->profile;

	for (size_t i = 0; i < profile->only_count; i++) {
		if (!profile->only[i].matched) {
			judgement->unmatched = profile->only[i].pattern;
			return OBSTACLE_NO_MATCH;
		}
	}
	/* What --only has left out is of no interest. */
	if (judgement->rule.verdict == VERDICT_GROWING && !profile->only_count &&
	    profile->untraced.bytes > judgement->rule.limit)
		return OBSTACLE_UNTRACED_GROWTH;
	if (profile_is_blind(profile))
		return OBSTACLE_BLIND;
	if (profile->counts.lost_allocations)
		return OBSTACLE_LOSS;
	if (profile_is_incomplete(profile))
		return OBSTACLE_INCOMPLETE;
	if (profile_lacks(profile, MISSING_DEFAULT_SCAN) &&
	    judgement->rule.verdict == VERDICT_UNREACHABLE)
		return OBSTACLE_UNSCANNED;
	return OBSTACLE_NONE;
}

struct judgement profile_judge(const struct profile *profile, struct gate_rule rule)
{
	struct judgement judgement = { profile, rule };

	judgement.obstacle = find_obstacle(&judgement);
	if (find_excess(&judgement, at_least))
		judgement.outcome = GATE_FAILED;
	else if (find_excess(&judgement, at_most) || judgement.obstacle)
		judgement.outcome = GATE_UNSETTLED;
	return judgement;
}

/* Samples do not bound a leak from a stack that also replaces older blocks, but its size does. */
int64_t judgement_unseen_bytes(const struct judgement *judgement)
{
	const struct profile *profile = judgement->profile;
	bool on_growth = judgement->rule.verdict == VERDICT_GROWING;
	int64_t unseen =
		(int64_t)MIN(profile->origin.sample_interval, INT64_MAX / INTERVALS_TO_GROW) *
		(on_growth ? INTERVALS_TO_GROW : INTERVALS_TO_SEE);
	int64_t replacing = 0;

	if (!unseen || !on_growth)
		return unseen;
	for (size_t i = 0; i < profile->row_count; i++) {
		if (profile->rows[i].evidence.replacing)
			add_positive(&replacing, profile->rows[i].live.bytes);
	}
	return MAX(unseen, replacing);
}

bool judgement_blames(const struct judgement *judgement, const struct row *row)
{
	struct tally growth = { 0 };

	add_growth(&growth, counted_part(judgement->rule, row));
	return judgement->outcome == GATE_FAILED &&
	       !tally_empty(judgement->over[row->stack->space]) &&
	       surely_counts(judgement->rule, row) && !tally_empty(growth);
}
