// SPDX-License-Identifier: GPL-2.0
/*
 * Verdicts on the synthetic histories of histories.h.
 * GROWTH_SEED=N and GROWTH_RUNS=N measure them on other seeds.
 */
#include "growth/growth.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/histories.h"
#include "support/unit.h"
#include "util/clock.h"
#include "util/units.h"

#define RUNS 20

static int compare_happenings(const void *left, const void *right)
{
	const struct happening *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->death, b->death);
}

/* Row n is that of stack n. */
static struct profile *judge(struct world *world)
{
	struct origin origin = { .traits = world->sizeless ? 0 : ORIGIN_SIZES, .started = STARTED };
	struct profile *profile = profile_new(&origin);
	struct growth *growth = growth_new(STARTED);

	require(profile && growth && world->happenings);
	for (uint32_t i = 0; i < STACKS; i++) {
		world->stacks[i].id = i;
		require(profile_add_row(profile, &world->stacks[i]));
	}
	qsort(world->happenings, world->count, sizeof(*world->happenings), compare_happenings);
	for (size_t i = 0; i < world->count; i++) {
		const struct happening *event = &world->happenings[i];
		struct tally tally = { event->bytes, 1 };

		if (event->death) {
			growth_died(growth, event->stack, event->born, event->time, tally);
			tally_subtract(&profile->rows[event->stack].live, tally);
		} else {
			require(!growth_born(growth, event->stack, event->time, tally));
			tally_add(&profile->rows[event->stack].live, tally);
			world->last_birth[event->stack] = event->time;
		}
	}
	profile->time = STARTED + world->length + world->lateness;
	for (uint32_t i = 0; world->exits && i < STACKS; i++) {
		struct tally left = profile->rows[i].live;

		growth_left(growth, i, left.objects == 1 ? world->last_birth[i] : STARTED,
			    profile->time, left, left);
	}
	assert_int_equal(growth_judge(growth, profile), 0);
	growth_free(growth);
	free(world->happenings);
	return profile;
}

enum outcome {
	RETAINED,
	TOO_SHORT,
	OPEN,
	GROWING,
	OUTCOMES
};

static enum outcome row_outcome(const struct row *row)
{
	if (row->evidence.open)
		return OPEN;
	if (!(row->verdicts & VERDICT_GROWING))
		return row->evidence.too_short ? TOO_SHORT : RETAINED;
	assert_true(row->evidence.span >= SECOND && !row->evidence.too_short);
	return GROWING;
}

static enum outcome outcome_of(struct world *world)
{
	struct profile *profile = judge(world);
	enum outcome subject = row_outcome(&profile->rows[SUBJECT]);
	enum outcome partner = row_outcome(&profile->rows[PARTNER]);

	profile_free(profile);
	return MAX(subject, partner);
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 10) : otherwise;
}

static enum outcome try_shape(const struct history_shape *shape, uint64_t seed, uint64_t run)
{
	struct world world = { .seed = random_seed(seed), .bytes = 64, .style = run };
	bool needs_sizes = shape->make == growing_buffer;

	for (size_t i = 0; i < ARRAY_SIZE(block_shapes); i++)
		needs_sizes |= shape == &block_shapes[i];
	world.length = (uint64_t)log_between(&world, SECOND, 48.0 * HOUR);
	world.lateness = (uint64_t)between(&world, 0, 2.0 * SECOND);
	world.sizeless = run % 4 == 0 && !needs_sizes;
	world.stack = BACKGROUND;
	stream(&world, 0, 1, 2000, 1e-4);
	world.stack = SUBJECT;
	shape->make(&world);
	return outcome_of(&world);
}

static void print_outcomes(const char *name, const unsigned long counts[OUTCOMES])
{
	print_message("%-24s %lu growing, %lu too short, %lu open, %lu retained\n", name,
		      counts[GROWING], counts[TOO_SHORT], counts[OPEN], counts[RETAINED]);
}

static void try_shapes(const struct history_shape *list, size_t count, uint64_t usual_runs)
{
	uint64_t first = setting("GROWTH_SEED", 0), runs = setting("GROWTH_RUNS", usual_runs);
	unsigned long sums[2][OUTCOMES] = { 0 }, total[2] = { 0 };

	for (size_t i = 0; i < count; i++) {
		unsigned long counts[OUTCOMES] = { 0 };

		for (uint64_t run = first; run < first + runs; run++) {
			enum outcome outcome = try_shape(&list[i], run * count + i, run);

			counts[outcome]++;
			sums[list[i].leak][outcome]++;
		}
		print_outcomes(list[i].name, counts);
		total[list[i].leak] += runs;
	}
	print_outcomes("all leaks", sums[true]);
	print_outcomes("all others", sums[false]);
	assert_true(100 * sums[true][GROWING] >= 95 * total[true]);
	assert_true(100 * sums[true][RETAINED] <= 3 * total[true]);
	assert_true(100 * (sums[false][GROWING] + sums[false][OPEN]) <= 2 * total[false]);
}

TEST(leaks_are_growing_and_the_rest_are_not)
{
	try_shapes(shapes, ARRAY_SIZE(shapes), RUNS);
}

TEST(a_block_that_keeps_being_resized_is_growing_and_other_buffers_are_not)
{
	try_shapes(block_shapes, ARRAY_SIZE(block_shapes), 5 * RUNS);
}

TEST(a_vector_has_the_rate_of_its_contents_amid_other_blocks)
{
	for (uint64_t run = 0; run < 16; run++) {
		struct world world = { random_seed(run), MINUTE, .exits = run & 1, .style = run };
		struct profile *profile;
		const struct row *row;

		resized_block(&world, 0, 1, FOREVER, 1e8);
		world.stack = BACKGROUND;
		for (int i = 0; i < 20000; i++) {
			world.bytes = (int64_t)log_between(&world, 100, 1e5);
			live(&world, i / 20000.0, exponential(&world, 1e-3));
		}
		profile = judge(&world);
		row = &profile->rows[SUBJECT];
		assert_int_equal(row_outcome(row), GROWING);
		assert_in_range(row->evidence.per_hour.bytes, 50e8, 70e8);
		assert_int_equal(row_outcome(&profile->rows[BACKGROUND]), RETAINED);
		profile_free(profile);
	}
}

/* It has 17 MB, and loses under 512 KB every hour or two, while it talks to its sensors. */
TEST(twelve_hours_of_the_device_show_the_leak_and_its_rate)
{
	for (uint64_t run = 0; run < RUNS; run++) {
		struct world world = { random_seed(run), 12 * HOUR, .stack = 2, .bytes = 4 * KIB };
		double at = between(&world, 0, 1.5) / 12;
		struct profile *profile;
		const struct row *leak;

		stream(&world, 0, 0.002, 3500, FOREVER);
		world.stack = BACKGROUND;
		stream(&world, 0, 1, 10000, 0.05);
		world.stack = SUBJECT;
		world.bytes = 256;
		while (at < 1) {
			double until = at + between(&world, 2, 20) / 60 / 12;

			stream(&world, at, until, between(&world, 1000, 1900), FOREVER);
			stream(&world, at, until, 1000, 1e-5);
			at += between(&world, 1, 2) / 12;
		}
		profile = judge(&world);
		leak = &profile->rows[SUBJECT];
		assert_int_equal(leak->verdicts, VERDICT_GROWING);
		assert_in_range(leak->evidence.per_hour.bytes, leak->live.bytes / 12 * 2 / 3,
				leak->live.bytes / 12 * 3 / 2);
		assert_in_range(leak->evidence.span, 7 * HOUR, 12 * HOUR);
		assert_int_equal(profile->rows[BACKGROUND].verdicts, VERDICT_RETAINED);
		assert_int_equal(profile->rows[2].verdicts, VERDICT_RETAINED);
		profile_free(profile);
	}
}

/* A tenth of the run is work, cut in two by a pause, and the report comes a second late. */
static struct profile *judge_interrupted_work(uint64_t length)
{
	struct world world = { .length = length, .lateness = SECOND, .stack = 2, .bytes = 8 };

	stream(&world, 0.6, 0.62, 1000, FOREVER);
	for (int i = 0; i < 10000; i++) {
		double at = 0.62 + i * 1e-5 + (i >= 5000) * 0.25;

		world.stack = i % 100 ? BACKGROUND : SUBJECT;
		live(&world, at, i % 100 && i < 9936 ? 64e-5 : FOREVER);
	}
	return judge(&world);
}

TEST(a_run_is_judged_by_the_time_that_it_worked)
{
	struct profile *profile = judge_interrupted_work(10 * SECOND);

	assert_int_equal(profile->rows[SUBJECT].verdicts, VERDICT_GROWING);
	assert_int_equal(profile->rows[BACKGROUND].verdicts, VERDICT_RETAINED);
	assert_int_equal(profile->rows[2].verdicts, VERDICT_RETAINED);
	assert_int_equal(profile->rows[3].verdicts, 0);
	profile_free(profile);
}

TEST(growth_for_under_a_second_is_too_short_and_has_no_rate)
{
	struct profile *profile = judge_interrupted_work(200 * MILLISECOND);

	assert_int_equal(row_outcome(&profile->rows[SUBJECT]), TOO_SHORT);
	assert_true(tally_empty(profile->rows[SUBJECT].evidence.per_hour));
	assert_int_equal(row_outcome(&profile->rows[2]), RETAINED);
	profile_free(profile);
}

TEST(all_that_is_live_after_under_a_second_is_too_short)
{
	struct world world = { .length = 900 * MILLISECOND, .bytes = 8 };

	live(&world, 0, FOREVER);
	assert_int_equal(outcome_of(&world), TOO_SHORT);
}

static enum outcome fill_then_idle(uint64_t filling, uint64_t idle, bool exits)
{
	struct world world = { .length = filling, .lateness = idle, .exits = exits, .bytes = 8 };

	stream(&world, 0, 1, 5000, FOREVER);
	stream(&world, 0, 1, 5000, 1e-5);
	return outcome_of(&world);
}

TEST(a_silence_is_no_evidence_that_growth_has_stopped)
{
	assert_int_equal(fill_then_idle(10 * SECOND, 20 * SECOND, false), GROWING);
	assert_int_equal(fill_then_idle(10 * SECOND, HOUR, false), OPEN);
	assert_int_equal(fill_then_idle(SECOND / 2, MINUTE, false), RETAINED);
	assert_int_equal(fill_then_idle(2 * SECOND, 2 * SECOND, false), GROWING);
	assert_int_equal(fill_then_idle(2 * SECOND, 2 * SECOND, true), GROWING);
	assert_int_equal(fill_then_idle(2 * SECOND, 100 * MILLISECOND, true), GROWING);
}

/* The stack gains for the first third of a minute. Other work goes on at a part of its rate. */
static enum outcome grow_then_work(double part)
{
	struct world world = { random_seed(1), MINUTE, .bytes = 8 };

	stream(&world, 0, 0.33, 5000, FOREVER);
	world.stack = BACKGROUND;
	stream(&world, 0, 0.33, 50000, 1e-5);
	stream(&world, 0.33, 1, 100000 * part, 1e-5);
	return outcome_of(&world);
}

TEST(work_that_goes_on_is_evidence_and_a_trickle_leaves_it_open)
{
	assert_int_equal(grow_then_work(1), RETAINED);
	assert_int_equal(grow_then_work(0.1), RETAINED);
	assert_int_equal(grow_then_work(0.002), OPEN);
	assert_int_equal(grow_then_work(0), GROWING);
}

/* The stack gains for two seconds. Then the target works on for a while, and then a timer ticks. */
static enum outcome grow_then_tick(double gains, double working, double ticking, double ticks)
{
	double seconds = 2 + working + ticking;
	struct world world = { random_seed(1), (uint64_t)(seconds * SECOND), .bytes = 8 };

	stream(&world, 0, 2 / seconds, gains, FOREVER);
	world.stack = BACKGROUND;
	if (working > 0)
		stream(&world, 2 / seconds, (2 + working) / seconds, gains * working / 4, 1e-7);
	stream(&world, (2 + working) / seconds, 1, ticks * ticking, 1e-7);
	return outcome_of(&world);
}

TEST(the_ticks_of_a_timer_never_add_up_to_work)
{
	static const double idle_seconds[] = { 4, 5, 6, 8, 30, 300, 3000 };

	for (size_t i = 0; i < ARRAY_SIZE(idle_seconds); i++) {
		assert_true(grow_then_tick(4000, 0, idle_seconds[i], 10) >= OPEN);
		assert_true(grow_then_tick(400, 0, idle_seconds[i], 5) >= OPEN);
		assert_int_equal(grow_then_tick(4000, 3, idle_seconds[i], 10), RETAINED);
	}
}

TEST(idle_time_between_two_stretches_of_growth_is_left_out)
{
	struct world world = { random_seed(1), MINUTE, .bytes = 8 };

	stream(&world, 0, 0.3, 3000, FOREVER);
	stream(&world, 0.95, 1, 500, FOREVER);
	assert_int_equal(outcome_of(&world), GROWING);
}

TEST(a_vector_that_fills_until_all_work_stops_is_left_open)
{
	for (int works_on = 0; works_on < 2; works_on++) {
		struct world world = { random_seed(1), 10 * SECOND,
				       .lateness = works_on ? 0 : MINUTE };
		double end = works_on ? 0.15 : 1;

		resized_block(&world, 0, end, FOREVER, 1e7);
		world.stack = BACKGROUND;
		world.bytes = 8;
		stream(&world, 0, 1, 5000, 1e-5);
		assert_int_equal(outcome_of(&world), works_on ? RETAINED : OPEN);
	}
}

TEST(a_steady_leak_has_its_rate_lifetime_age_and_series)
{
	struct world world = { .length = 2 * HOUR, .bytes = 100 };
	struct profile *profile;
	const struct row *row;

	for (int i = 0; i < 7200; i++) {
		live(&world, i / 7200.0, FOREVER);
		live(&world, i / 7200.0, 0.5 / 7200);
	}
	profile = judge(&world);
	row = &profile->rows[SUBJECT];
	assert_in_range(row->evidence.per_hour.objects, 3590, 3610);
	assert_in_range(row->evidence.per_hour.bytes, 359000, 361000);
	assert_in_range(row->evidence.usual_lifetime, 499 * MILLISECOND, 501 * MILLISECOND);
	assert_in_range(row->evidence.oldest_age, 119 * MINUTE, 2 * HOUR);
	require(row->series);
	for (size_t i = 0; i < profile->series_length; i++) {
		int64_t expected = (int64_t)((i + 1) * profile->series_step / SECOND * 100);

		assert_true(llabs(row->series[i] - expected) <= 720000 / 32);
	}
	profile_free(profile);
}

TEST(rows_of_one_stack_share_its_growth_but_lost_frees_accuse_no_certain_row)
{
	struct profile *profile = profile_new(&(struct origin){ .traits = ORIGIN_SIZES });
	struct growth *growth = growth_new(STARTED);
	struct tally one = { 10, 1 };
	struct stack stack = { 0 };
	struct row *rows;

	require(profile && growth);
	for (uint64_t time = STARTED - SECOND; time < STARTED + 999 * SECOND; time += SECOND) {
		require(!growth_born(growth, 0, time, one) && !growth_born(growth, 0, time, one));
		growth_died(growth, 0, time, time + 1, one);
	}
	for (int i = 0; i < 3; i++)
		require(profile_add_row(profile, &stack));
	rows = profile->rows;
	rows[0].live = (struct tally){ 1000, 100 };
	rows[1] = (struct row){ &stack, { 3000, 300 }, .verdicts = VERDICT_UNREACHABLE };
	rows[2] = (struct row){ &stack, { 6000, 600 }, .uncertainty = UNCERTAINTY_LOSS };
	profile->time = STARTED + 999 * SECOND;
	assert_int_equal(growth_judge(growth, profile), 0);
	assert_int_equal(rows[0].verdicts, VERDICT_RETAINED);
	assert_int_equal(rows[1].verdicts, VERDICT_UNREACHABLE | VERDICT_GROWING);
	assert_int_equal(rows[2].verdicts, VERDICT_GROWING);
	assert_in_range(rows[2].evidence.per_hour.objects, 2100, 2200);
	assert_true(!rows[0].series && !rows[1].series && rows[2].series);
	growth_free(growth);
	profile_free(profile);
}

/* Each of so many processes, one after the other, keeps gaining objects until it exits. */
static uint32_t verdicts_after_processes(uint64_t processes, bool beside_a_long_one)
{
	struct profile *profile = profile_new(&(struct origin){ .traits = ORIGIN_SIZES });
	uint64_t each = 1000 / processes;
	struct growth *growth = growth_new(0);
	struct tally one = { 10, 1 };
	struct stack stack = { 0 };
	struct tally left = { 0 };
	uint32_t verdicts;

	require(profile && growth && profile_add_row(profile, &stack));
	require(!beside_a_long_one || !growth_born(growth, 0, 0, one));
	for (uint64_t second = 1; second <= 1000; second++) {
		require(!growth_born(growth, 0, second * SECOND, one));
		for (uint64_t age = 0; second % each == 0 && age < each; age++) {
			tally_add(&left, one);
			growth_left(growth, 0, (second - age) * SECOND, second * SECOND, one, left);
		}
	}
	if (beside_a_long_one) {
		tally_add(&left, one);
		growth_left(growth, 0, 0, 1000 * SECOND, one, left);
	}
	profile->rows->live = left;
	profile->time = 1000 * SECOND;
	assert_int_equal(growth_judge(growth, profile), 0);
	verdicts = profile->rows->verdicts;
	growth_free(growth);
	profile_free(profile);
	return verdicts;
}

TEST(what_many_short_processes_leave_at_their_exits_is_not_growth)
{
	assert_int_equal(verdicts_after_processes(1, false), VERDICT_GROWING);
	assert_int_equal(verdicts_after_processes(1, true), VERDICT_GROWING);
	assert_int_equal(verdicts_after_processes(50, false), VERDICT_RETAINED);
	assert_int_equal(verdicts_after_processes(50, true), VERDICT_RETAINED);
}

TEST(memory_is_small_for_short_lived_stacks_and_bounded_for_the_others)
{
	struct growth *growth = growth_new(0);
	struct tally one = { 10, 1 };
	size_t before;

	require(growth);
	for (uint64_t time = 0; time < 1000000; time++) {
		require(!growth_born(growth, time % 100000, time * SECOND, one));
		growth_died(growth, time % 100000, time * SECOND, time * SECOND + MILLISECOND, one);
	}
	before = growth_memory(growth);
	assert_true(before < 100 * 100000);
	for (uint64_t time = 1000000; time < 1000000000; time += 1000)
		require(!growth_born(growth, 0, (time - time % 3 * 999) * SECOND, one));
	assert_in_range(growth_memory(growth) - before, 1, 2400);
	growth_free(growth);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(leaks_are_growing_and_the_rest_are_not),
		cmocka_unit_test(twelve_hours_of_the_device_show_the_leak_and_its_rate),
		cmocka_unit_test(
			a_block_that_keeps_being_resized_is_growing_and_other_buffers_are_not),
		cmocka_unit_test(a_vector_has_the_rate_of_its_contents_amid_other_blocks),
		cmocka_unit_test(a_run_is_judged_by_the_time_that_it_worked),
		cmocka_unit_test(growth_for_under_a_second_is_too_short_and_has_no_rate),
		cmocka_unit_test(all_that_is_live_after_under_a_second_is_too_short),
		cmocka_unit_test(a_silence_is_no_evidence_that_growth_has_stopped),
		cmocka_unit_test(work_that_goes_on_is_evidence_and_a_trickle_leaves_it_open),
		cmocka_unit_test(the_ticks_of_a_timer_never_add_up_to_work),
		cmocka_unit_test(idle_time_between_two_stretches_of_growth_is_left_out),
		cmocka_unit_test(a_vector_that_fills_until_all_work_stops_is_left_open),
		cmocka_unit_test(a_steady_leak_has_its_rate_lifetime_age_and_series),
		cmocka_unit_test(
			rows_of_one_stack_share_its_growth_but_lost_frees_accuse_no_certain_row),
		cmocka_unit_test(what_many_short_processes_leave_at_their_exits_is_not_growth),
		cmocka_unit_test(memory_is_small_for_short_lived_stacks_and_bounded_for_the_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
