// SPDX-License-Identifier: GPL-2.0
/* Makes one total for each row and each line of slabinfo, sorts them by name, and merges. */
#include "caches.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "model/calls.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define LARGE_REST (2 * MIB)

const struct cache_change *profile_find_cache(const struct profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->cache_count; i++) {
		if (str_equal(profile->caches[i].name, name))
			return &profile->caches[i];
	}
	return NULL;
}

bool cache_is_unexplained(const struct cache_total *cache)
{
	double seen = (double)cache->live.bytes + (double)cache->uncertain_bytes;
	double growth = (double)cache_growth(cache->change);

	return !cache->reclaimable && growth - seen >= (double)LARGE_REST && growth > 2 * seen;
}

static int add(struct cache_totals *totals, struct cache_total total)
{
	return ARRAY_PUSH(totals->items, totals->count, totals->capacity, total);
}

static int add_row(struct cache_totals *totals, const struct row *row)
{
	struct cache_total total = { row->stack->cache, row->stack->reclaimable };

	if (row->uncertainty)
		total.uncertain_bytes = row->live.bytes;
	else
		total.live = row->live;
	return add(totals, total);
}

static int by_name(const void *left, const void *right)
{
	const struct cache_total *a = left, *b = right;

	return name_compare(a->name, b->name);
}

static int by_rank(const void *left, const void *right)
{
	const struct cache_total *a = left, *b = right;
	int64_t a_size = MAX(a->live.bytes, cache_growth(a->change));
	int64_t b_size = MAX(b->live.bytes, cache_growth(b->change));

	if (a->reclaimable != b->reclaimable)
		return COMPARE(a->reclaimable, b->reclaimable);
	return COMPARE(b_size, a_size) ?: by_name(a, b);
}

static int by_measure(const void *left, const void *right, void *profile)
{
	const struct cache_total *a = left, *b = right;
	int order = COMPARE(profile_weight(profile, b->live), profile_weight(profile, a->live));

	return order ? order : by_name(a, b);
}

static void merge_equal(struct cache_totals *totals)
{
	size_t kept = 0;

	for (size_t i = 0; i < totals->count;) {
		struct cache_total sum = totals->items[i];

		while (++i < totals->count && !by_name(&sum, &totals->items[i])) {
			const struct cache_total *part = &totals->items[i];

			tally_add(&sum.live, part->live);
			sum.uncertain_bytes = (int64_t)((uint64_t)sum.uncertain_bytes +
							(uint64_t)part->uncertain_bytes);
			sum.reclaimable |= part->reclaimable;
			sum.change = sum.change ?: part->change;
		}
		if (!tally_empty(sum.live) || cache_growth(sum.change) > 0)
			totals->items[kept++] = sum;
	}
	totals->count = kept;
}

int cache_totals_make(struct cache_totals *totals, const struct profile *profile)
{
	int err = 0;

	*totals = (struct cache_totals){ 0 };
	for (size_t i = 0; !err && i < profile->row_count; i++) {
		if (profile->rows[i].stack->space == space_of_caches(&profile->origin))
			err = add_row(totals, &profile->rows[i]);
	}
	for (size_t i = 0; !err && i < profile->cache_count; i++) {
		const struct cache_change *change = &profile->caches[i];

		err = add(totals, (struct cache_total){ change->name, change->reclaimable,
							.change = change });
	}
	if (err || !totals->count)
		return err;
	qsort(totals->items, totals->count, sizeof(*totals->items), by_name);
	merge_equal(totals);
	if (profile->measure)
		qsort_r(totals->items, totals->count, sizeof(*totals->items), by_measure,
			(void *)profile);
	else
		qsort(totals->items, totals->count, sizeof(*totals->items), by_rank);
	return 0;
}
