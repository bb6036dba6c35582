// SPDX-License-Identifier: GPL-2.0
/* Keeps what concerns the run as a whole, and drops all that is about live objects. */
#include "measured.h"

#include <errno.h>
#include <string.h>

#include "util/arena.h"

#define TRAITS_OF_LIVE_OBJECTS \
	(ORIGIN_SCANS | ORIGIN_VERDICTS | ORIGIN_STATS_HEADING | ORIGIN_CLASSIC_LAYOUT)

static struct tally counted(const struct churn *churn, enum measure_kind measure)
{
	return measure == MEASURE_TEMPORARY ? churn->temporary : churn->allocated;
}

static int add_rows(struct profile *measured, const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *from = &profile->rows[i];
		struct tally after = counted(&from->churn, measured->measure);
		struct tally before = counted(&from->churn_before, measured->measure);
		struct row *row;

		if (tally_empty(after) && tally_empty(before))
			continue;
		row = profile_add_row(measured, from->stack);
		if (!row)
			return -ENOMEM;
		row->live = after;
		row->before = before;
		row->churn = from->churn;
		row->churn_before = from->churn_before;
	}
	return 0;
}

/* The built-in suppressions hide only what is left allocated. */
static int add_suppressed(struct profile *measured, const struct profile *profile)
{
	measured->suppressed = arena_alloc(measured->arena, profile->suppressed_count,
					   sizeof(*measured->suppressed));
	if (!measured->suppressed)
		return -ENOMEM;
	for (size_t i = 0; i < profile->suppressed_count; i++) {
		struct suppressed entry = profile->suppressed[i];

		entry.matched = counted(&entry.churn, measured->measure);
		if (!entry.built_in)
			measured->suppressed[measured->suppressed_count++] = entry;
	}
	return 0;
}

struct profile *profile_measured(const struct profile *profile, enum measure_kind measure)
{
	struct profile *measured = profile_new(&profile->origin);
	struct arena *arena;

	if (!measured)
		return NULL;
	arena = measured->arena;
	*measured = *profile;
	measured->arena = arena;
	measured->measure = measure;
	measured->origin.traits &= ~(uint32_t)TRAITS_OF_LIVE_OBJECTS;
	measured->missing &= ~(missing_bit(MISSING_DEFAULT_SCAN) | missing_bit(MISSING_SCAN));
	measured->rows = NULL;
	measured->objects = NULL;
	measured->row_count = measured->row_capacity = 0;
	measured->object_count = measured->object_capacity = 0;
	measured->suppressed_count = measured->cache_count = measured->series_length = 0;
	measured->untraced = (struct untraced_growth){ 0 };
	memset(measured->memory, 0, sizeof(measured->memory));
	if (add_rows(measured, profile) || add_suppressed(measured, profile)) {
		profile_free(measured);
		return NULL;
	}
	profile_finish(measured);
	return measured;
}
