// SPDX-License-Identifier: GPL-2.0
/* The usual lifetime of several stacks is the median of theirs, weighted by their freed objects. */
#include "finding_churn.h"

static const struct churn *side_of(const struct finding_row *part, bool before)
{
	return before ? &part->row->churn_before : &part->row->churn;
}

static uint64_t freed_within(const struct finding *finding, bool before, uint64_t time)
{
	uint64_t freed = 0;

	for (const struct finding_row *part = finding->rows; part; part = part->next) {
		const struct lifetime *lifetime = &side_of(part, before)->lifetime;

		freed += lifetime->median <= time ? lifetime->freed : 0;
	}
	return freed;
}

struct churn finding_churn(const struct finding *finding, bool before)
{
	struct churn sum = { 0 };
	uint64_t half;

	for (const struct finding_row *part = finding->rows; part; part = part->next)
		churn_add(&sum, side_of(part, before));
	if (!sum.lifetime.freed)
		return sum;
	/* A bit is cleared if half of the objects are still freed within the time that is left. */
	half = sum.lifetime.freed - sum.lifetime.freed / 2;
	sum.lifetime.median = UINT64_MAX;
	for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1) {
		if (freed_within(finding, before, sum.lifetime.median - bit) >= half)
			sum.lifetime.median -= bit;
	}
	return sum;
}
