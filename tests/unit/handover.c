// SPDX-License-Identifier: GPL-2.0
/* A cache that one stack fills and another renews has no net growth, however long the fill took. */
#include "growth/turnover.h"

#include "support/unit.h"
#include "util/base.h"
#include "util/clock.h"

#define STARTED (1000 * SECOND)
#define ENTRIES 20000
#define RENEWALS 4000

enum site {
	FILLER,
	RENEWER,
	SITES
};

static const struct tally entry = { 300, 1 };

static bool renewer_grows(uint64_t fill, uint64_t renewal, bool frees)
{
	struct origin origin = { .traits = ORIGIN_SIZES, .started = STARTED };
	struct stack stacks[SITES] = { { .id = FILLER, .space = SPACE_HEAP },
				       { .id = RENEWER, .space = SPACE_HEAP } };
	struct profile *profile = profile_new(&origin);
	struct growth *growth = growth_new(STARTED);
	bool grows;

	require(profile && growth);
	require(profile_add_row(profile, &stacks[FILLER]));
	require(profile_add_row(profile, &stacks[RENEWER]));
	for (uint64_t i = 0; i < ENTRIES; i++) {
		require(!growth_born(growth, FILLER, STARTED + fill * i / ENTRIES, entry));
		tally_add(&profile->rows[FILLER].live, entry);
	}
	for (uint64_t i = 0; i < RENEWALS; i++) {
		profile->time = STARTED + fill + renewal * i / RENEWALS;
		if (frees) {
			growth_died(growth, FILLER, STARTED + fill * i / ENTRIES, profile->time,
				    entry);
			tally_subtract(&profile->rows[FILLER].live, entry);
		}
		require(!growth_born(growth, RENEWER, profile->time, entry));
		tally_add(&profile->rows[RENEWER].live, entry);
	}
	require(!growth_judge(growth, profile) && !handover_judge(growth, profile));
	grows = profile->rows[RENEWER].verdicts & VERDICT_GROWING;
	growth_free(growth);
	profile_free(profile);
	return grows;
}

TEST(what_one_stack_gains_and_another_loses_is_no_growth)
{
	for (uint64_t fill = SECOND / 100; fill < 3 * SECOND; fill += fill / 4) {
		for (uint64_t renewal = 3 * SECOND; renewal < 60 * SECOND; renewal *= 2) {
			assert_false(renewer_grows(fill, renewal, true));
			assert_true(renewer_grows(fill, renewal, false));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_one_stack_gains_and_another_loses_is_no_growth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
