// SPDX-License-Identifier: GPL-2.0
/*
 * A cache's gain goes first to the stacks that never free an old object of their own, the largest
 * that fits first. The others share what is left.
 *
 * slabinfo counts the free objects of per-CPU slabs as used, and the rest of the system uses the
 * caches too. So it cannot speak against a small gain that shows no other sign of turnover.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "net_verdict.h"
#include "turnover.h"
#include "util/units.h"

/* How far a cache's figure moves with no change in its objects. */
#define SLABINFO_ERROR (256.0 * KIB)
/* A cache turns over if it has gained less than this part of what was traced in it. */
#define TURNOVER_PART 0.75
#define MIN_NET_PART 0.1

struct slab_state {
	double traced, objects, late_deaths;
	double explained, unexplained; /* the parts of the cache's gain */
	double open_gain; /* the gain of the rows that share the unexplained part */
	bool turns_over;
};

struct slab_suspect {
	struct row *row;
	struct slab_state *state;
	bool replaces_own, reclaimable;
	bool shares;
};

struct slab_check {
	struct profile *profile;
	struct slab_state *states; /* one for each of the profile's caches */
	struct slab_suspect *suspects;
	size_t count;
};

static void add_row(struct slab_check *check, const struct growth *growth, struct row *row,
		    const char *cache)
{
	const struct profile *profile = check->profile;
	double late_deaths = growth_life(growth, row->stack->id).late_deaths;
	struct slab_state *state;
	size_t i = 0;

	while (i < profile->cache_count && strcmp(profile->caches[i].name, cache) != 0)
		i++;
	if (i == profile->cache_count)
		return;
	state = &check->states[i];
	state->traced += (double)row->live.bytes;
	state->objects += (double)row->live.objects;
	state->late_deaths += MIN(late_deaths, (double)row->live.objects);
	if (row_may_be_replacing(row))
		check->suspects[check->count++] = (struct slab_suspect){
			row, state, late_deaths > LATE_DEATH_PART * (double)row->live.objects,
			profile->caches[i].reclaimable
		};
}

/* A cache may have been guessed from a size. The right one would then have gained instead. */
static bool another_has_gained(const struct slab_check *check, double bytes)
{
	for (size_t i = 0; i < check->profile->cache_count; i++) {
		double untraced = check->states[i].unexplained - check->states[i].traced;

		if (untraced >= MAX(FITTING_PART * bytes, SLABINFO_ERROR) && untraced <= 2 * bytes)
			return true;
	}
	return false;
}

static void find_turnover(struct slab_check *check)
{
	const struct profile *profile = check->profile;

	for (size_t i = 0; i < profile->cache_count; i++)
		check->states[i].unexplained =
			(double)profile->caches[i].after - (double)profile->caches[i].before;
	for (size_t i = 0; i < profile->cache_count; i++) {
		struct slab_state *state = &check->states[i];

		state->turns_over =
			state->unexplained < TURNOVER_PART * state->traced &&
			(state->late_deaths > 0 || !another_has_gained(check, state->traced));
	}
}

static bool keeps_verdict(const struct slab_suspect *suspect)
{
	const struct slab_state *state = suspect->state;
	double gain = (double)suspect->row->live.bytes;
	double expected = (double)suspect->row->live.objects * state->late_deaths / state->objects;
	bool is_small =
		state->traced - MAX(state->unexplained + state->explained, 0) < SLABINFO_ERROR;

	if (!state->turns_over)
		return true;
	if (suspect->replaces_own)
		return false;
	if (state->unexplained >= FITTING_PART * gain || (is_small && !suspect->reclaimable))
		return true;
	return expected >= EXPECTED_DEATHS && state->unexplained + SLABINFO_ERROR >= gain;
}

static int largest_first(const void *left, const void *right)
{
	const struct slab_suspect *a = left, *b = right;

	return COMPARE(b->row->live.bytes, a->row->live.bytes) ?:
		       COMPARE(b->row->evidence.oldest_age, a->row->evidence.oldest_age);
}

static void share_gains(struct slab_check *check)
{
	struct slab_suspect *end = check->suspects + check->count, *suspect;

	qsort(check->suspects, check->count, sizeof(*check->suspects), largest_first);
	for (suspect = check->suspects; suspect < end; suspect++) {
		double gain = (double)suspect->row->live.bytes;

		suspect->shares = !keeps_verdict(suspect);
		if (suspect->shares) {
			suspect->state->open_gain += gain;
		} else {
			suspect->state->unexplained -= gain;
			suspect->state->explained += gain;
		}
	}
	for (suspect = check->suspects; suspect < end; suspect++) {
		const struct slab_state *state = suspect->state;
		double part = state->open_gain > 0 ? state->unexplained / state->open_gain : 0;
		bool is_clear = part >= MIN_NET_PART && state->unexplained >= SLABINFO_ERROR;

		if (suspect->shares)
			row_keep_net_part(suspect->row, is_clear || part >= FITTING_PART ? part : 0,
					  OPEN_NONE);
	}
}

int slab_turnover_judge(const struct growth *growth, struct profile *profile, cache_finder *find,
			const void *context)
{
	struct slab_check check = { profile };
	int err = -ENOMEM;

	if (!profile->cache_count || !profile->row_count ||
	    !(profile->origin.traits & ORIGIN_SIZES))
		return 0;
	check.states = calloc(profile->cache_count, sizeof(*check.states));
	check.suspects = calloc(profile->row_count, sizeof(*check.suspects));
	if (check.states && check.suspects) {
		for (struct row *row = profile->rows; row < profile->rows + profile->row_count;
		     row++) {
			const char *cache = find(context, row->stack);

			if (cache && row->live.bytes > 0 && row->live.objects > 0)
				add_row(&check, growth, row, cache);
		}
		find_turnover(&check);
		share_gains(&check);
		err = 0;
	}
	free(check.states);
	free(check.suspects);
	return err;
}
