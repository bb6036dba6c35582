// SPDX-License-Identifier: GPL-2.0
/* Which objects the matcher doubts when frees may go unseen, and which caches that concerns. */
#include "support/matcher_rig.h"

#include "util/clock.h"

TEST(reuse_makes_a_site_uncertain_unless_a_gap_or_a_correction_explains_it)
{
	struct rig rig = rig_open(SPACE_SLAB, (struct matcher_options){ 0 });
	struct event restated = event_at(&rig, EVENT_ALLOC, 31, 300, 8, 4);

	feed(&rig, gap_at(1, 5));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 4, 200, 8, 2));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 10, 100, 8, 0));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 11, 108, 8, 0));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 12, 100, 8, 1));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 20, 200, 8, 2));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 29, 308, 8, 3));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 30, 300, 8, 3));
	restated.flags = EVENT_REPLACES_LAST;
	feed(&rig, restated);
	expect(&rig, &(struct totals){ .of = { { [1] = { 8, 1 } },
					       { { 8, 1 } },
					       { { 8, 1 } },
					       { { 8, 1 } },
					       { { 8, 1 } } } });
	rig_close(&rig);
}

TEST(a_blind_site_stays_uncertain_though_some_of_its_frees_are_seen)
{
	struct rig rig = rig_open(SPACE_SLAB, (struct matcher_options){ 0 });
	struct event first = event_at(&rig, EVENT_ALLOC, 1, 0x100, 8, 0);

	first.flags = EVENT_BLIND_SITE;
	feed(&rig, first);
	feed(&rig, event_at(&rig, EVENT_ALLOC, 2, 0x200, 8, 0));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 3, 0x300, 8, 1));
	expect(&rig, &(struct totals){ .of[0][1] = { 16, 2 }, .of[1][0] = { 8, 1 } });
	feed(&rig, event_at(&rig, EVENT_FREE, 4, 0x100, 0, 0));
	expect(&rig, &(struct totals){ .of[0][1] = { 8, 1 }, .of[1][0] = { 8, 1 } });
	rig_close(&rig);
}

/* Stacks 0 and 1 get one cache, and stack 2 another. Their ids are 0 to 2 again. */
static struct rig rig_with_caches(bool one_site)
{
	struct rig rig = { .table = stack_table_new(0), .kind = SPACE_SLAB };

	for (int i = 0; i < 3; i++) {
		struct frame *frame = stack_table_label(rig.table, (char[]){ (char)('a' + i), 0 });

		rig.stacks[i] = stack_table_intern(
			rig.table,
			&(struct stack){ &frame, one_site && i ? rig.stacks[0]->site : frame,
					 .depth = 1, .space = SPACE_SLAB,
					 .cache = i < 2 ? "this or that" : "other" });
	}
	rig.matcher = matcher_new(&(struct matcher_options){
		rig.table, .origin.traits = ORIGIN_SIZES | ORIGIN_COUNTS });
	return rig;
}

TEST(unseen_frees_concern_a_whole_cache_only_if_it_is_not_shared)
{
	for (int own = 0; own < 2; own++) {
		struct rig rig = rig_with_caches(false);
		struct totals expected = { .of[0][1] = { 8, 1 }, .of[2][0] = { 8, 1 } };

		for (uint64_t stack = 0; stack < 3; stack++) {
			struct event event =
				event_at(&rig, EVENT_ALLOC, 1, 8 + 8 * stack, 8, stack);

			event.flags = own ? EVENT_OWN_CACHE : 0;
			feed(&rig, event);
		}
		feed(&rig, event_at(&rig, EVENT_ALLOC, 2, 8, 8, 0));
		expected.of[1][own] = (struct tally){ 8, 1 };
		expect(&rig, &expected);
		rig_close(&rig);
	}
}

TEST(a_cache_that_is_found_later_names_every_stack_of_the_call_site)
{
	struct rig rig = rig_with_caches(true);
	struct profile *profile;

	for (uint64_t stack = 0; stack < 3; stack++)
		feed(&rig, event_at(&rig, EVENT_ALLOC, 1, 8 + 8 * stack, 8, stack));
	feed(&rig,
	     (struct event){ 2, EVENT_CACHE_FOUND, EVENT_RECLAIMABLE,
			     .cache_found.stack = rig.stacks[1], .cache_found.name = "that" });
	feed(&rig, event_at(&rig, EVENT_ALLOC, 3, 64, 8, 0));
	profile = matcher_profile(rig.matcher, &(struct profile_request){ .objects = true }, 4);
	assert_int_equal(profile->row_count, 3);
	for (size_t i = 0; i < 3; i++) {
		assert_ptr_equal(profile->rows[i].stack->frames[0], rig.stacks[i]->frames[0]);
		assert_string_equal(profile->rows[i].stack->cache, i < 2 ? "that" : "other");
		assert_int_equal(profile->rows[i].stack->reclaimable, i < 2);
		assert_int_equal(profile->rows[i].live.objects, i ? 1 : 2);
		assert_ptr_equal(profile->objects[i].stack, profile->rows[i].stack);
	}
	profile_free(profile);
	rig_close(&rig);
}

TEST(deferred_frees_make_only_their_own_stacks_uncertain)
{
	struct rig rig = rig_open(SPACE_SLAB, (struct matcher_options){ 0 });

	for (uint64_t i = 0; i < 4; i++)
		feed(&rig, event_at(&rig, EVENT_ALLOC, 1, 8 + 8 * i, 8, i % 2));
	feed(&rig, event_at(&rig, EVENT_FREE, 10, 8, 0, 0));
	feed(&rig, event_at(&rig, EVENT_FREE, 30, 16, 0, 0));
	feed(&rig,
	     (struct event){ 40, EVENT_UNCERTAIN, .uncertain = { UNCERTAINTY_DEFERRED, 20 } });
	expect(&rig, &(struct totals){ .of[0][0] = { 8, 1 }, .of[1][1] = { 8, 1 } });
	rig_close(&rig);
}

static bool is_incomplete_after_a_repeat(uint32_t traits, bool gap)
{
	struct rig rig =
		rig_open(SPACE_CUSTOM, (struct matcher_options){ .origin.traits = traits });
	struct profile *profile;
	bool incomplete;

	feed(&rig, event_at(&rig, EVENT_ALLOC, 1, 8, 1, 0));
	if (gap)
		feed(&rig, gap_at(2, 2));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 3, 8, 1, 0));
	feed(&rig, event_at(&rig, EVENT_FREE, 4, 8, 0, 0));
	profile = matcher_profile(rig.matcher, &(struct profile_request){ 0 }, 5);
	incomplete = profile_is_incomplete(profile);
	profile_free(profile);
	rig_close(&rig);
	return incomplete;
}

TEST(a_repeated_address_is_missing_evidence_in_a_users_own_events)
{
	assert_true(is_incomplete_after_a_repeat(ORIGIN_OWN_EVENTS, false));
	assert_false(is_incomplete_after_a_repeat(ORIGIN_OWN_EVENTS, true));
	assert_false(is_incomplete_after_a_repeat(0, false));
}

static enum uncertainty uncertainty_after_growing_for(uint64_t span)
{
	struct rig rig =
		rig_open(SPACE_SLAB, (struct matcher_options){ .origin.traits = ORIGIN_TIMES });
	struct profile *profile;
	enum uncertainty uncertainty;

	for (uint64_t i = 0; i <= 1000; i++)
		feed(&rig, event_at(&rig, EVENT_ALLOC, 1 + i * span / 1000, 8 * (i ?: 1), 8, 0));
	profile = matcher_profile(rig.matcher, &(struct profile_request){ 0 }, span);
	assert_int_equal(profile->rows[0].verdicts, VERDICT_GROWING);
	uncertainty = profile->rows[0].uncertainty;
	profile_free(profile);
	rig_close(&rig);
	return uncertainty;
}

static void growth_outranks_reuse_only_once_it_has_outlasted_rcu(void **state UNUSED)
{
	assert_int_equal(uncertainty_after_growing_for(4 * SECOND), UNCERTAINTY_UNSEEN);
	assert_int_equal(uncertainty_after_growing_for(10 * SECOND), UNCERTAINTY_NONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			reuse_makes_a_site_uncertain_unless_a_gap_or_a_correction_explains_it),
		cmocka_unit_test(a_blind_site_stays_uncertain_though_some_of_its_frees_are_seen),
		cmocka_unit_test(unseen_frees_concern_a_whole_cache_only_if_it_is_not_shared),
		cmocka_unit_test(a_cache_that_is_found_later_names_every_stack_of_the_call_site),
		cmocka_unit_test(deferred_frees_make_only_their_own_stacks_uncertain),
		cmocka_unit_test(a_repeated_address_is_missing_evidence_in_a_users_own_events),
		cmocka_unit_test(growth_outranks_reuse_only_once_it_has_outlasted_rcu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
