// SPDX-License-Identifier: GPL-2.0
/* The matcher against naive models, on seeded random histories and on a few chosen ones. */
#include "support/matcher_rig.h"

#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/hash.h"
#include "util/units.h"

#define RUNS 150
#define STEPS 1500

/* The naive model: an array by address, fed in true order. */
struct cell {
	bool live, lossy;
	uint64_t size, stack;
};

static struct totals totals_of_cells(const struct cell *cells, size_t count)
{
	struct totals totals = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (cells[i].live)
			tally_add(&totals.of[cells[i].stack][cells[i].lossy],
				  (struct tally){ (int64_t)cells[i].size, 1 });
	}
	return totals;
}

/*
 * The matcher gets some events late, and ties across rings with the free first. An address rests
 * while one of its events is held back, except for the one that may overtake it.
 */
TEST(objects_agree_with_a_naive_model_under_reuse_ties_lateness_and_gaps)
{
	enum {
		CELLS = 20000,
		LATE = 8
	};
	static struct cell cells[CELLS];

	for (uint64_t run = 0; run < RUNS; run++) {
		uint64_t seed = random_seed(run), time = SECOND, addresses = run % 3 ? 40 : CELLS;
		struct rig rig = rig_open(SPACE_HEAP, (struct matcher_options){ 0 });

		memset(cells, 0, sizeof(cells));
		for (int step = 0; step < (addresses == CELLS ? 4 * STEPS : STEPS); step++) {
			uint64_t address = random_below(&seed, addresses),
				 luck = random_below(&seed, 400);
			struct cell *cell = &cells[address];
			struct cell born = { true, false, random_below(&seed, 1000),
					     random_below(&seed, STACKS) };
			uint64_t apart = random_below(&seed, 2) * LATE;
			struct event alloc = event_at(&rig, EVENT_ALLOC, time += 3 * LATE, address,
						      born.size, born.stack);
			struct event release = event_at(&rig, EVENT_FREE, time, address, 0, 0);

			if (luck == 0) {
				feed(&rig, gap_at(time, time));
				for (size_t i = 0; i < addresses; i++)
					cells[i].lossy = true;
			} else if (luck < 40 && !cell->live) {
				/* A short life whose free, on another ring, is read first. */
				release.time += apart;
				release.cpu = 1;
				feed(&rig, release);
				feed(&rig, alloc);
			} else if (luck < 80 && cell->live) {
				/* Reuse. The free is first on a tie, and otherwise late. */
				release.time -= apart;
				release.cpu = 1;
				feed(&rig, apart ? alloc : release);
				feed(&rig, apart ? release : alloc);
				*cell = born;
			} else if (luck < 100) {
				/* Both within one tick of one ring's clock, in either order. */
				feed(&rig, apart ? alloc : release);
				feed(&rig, apart ? release : alloc);
				*cell = apart ? (struct cell){ 0 } : born;
			} else if (luck < 250) {
				feed(&rig, alloc);
				*cell = born;
			} else {
				feed(&rig, release);
				cell->live = false;
			}
			if (step % 499 == 498) {
				struct totals expected = totals_of_cells(cells, addresses);

				expect(&rig, &expected);
			}
		}
		rig_close(&rig);
	}
}

/* Far more than the cache in front of the tree holds at first, so that it grows and shrinks. */
TEST(a_large_working_set_agrees_with_the_model_too)
{
	enum {
		CELLS = 100000
	};
	struct rig rig = rig_open(SPACE_HEAP, (struct matcher_options){ 0 });
	static struct cell cells[CELLS];
	struct live_view view = matcher_view(rig.matcher);
	uint64_t seed = random_seed(1), prefetches = 0;

	for (uint64_t time = 1; time <= 6 * CELLS; time++) {
		uint64_t address = random_below(&seed, CELLS);
		struct cell *cell = &cells[address];

		prefetches += view.prefetch(&view, space_id(SPACE_HEAP, 0), address);
		*cell = (struct cell){ !cell->live, false, time % 100, time % STACKS };
		feed(&rig, event_at(&rig, cell->live ? EVENT_ALLOC : EVENT_FREE, time, address,
				    cell->size, cell->stack));
		if (time % (3 * CELLS) == 0) {
			struct totals expected = totals_of_cells(cells, CELLS);

			expect(&rig, &expected);
		}
	}
	assert_in_range(prefetches, CELLS, 6 * CELLS - 1000);
	rig_close(&rig);
}

TEST(ranges_agree_with_a_map_of_bytes)
{
	enum {
		BYTES = 300
	};

	for (uint64_t run = 0; run < RUNS; run++) {
		struct rig rig = rig_open(SPACE_MMAP, (struct matcher_options){ 0 });
		uint64_t seed = random_seed(run), owners[BYTES + 40] = { 0 };
		struct totals expected = { 0 };

		for (uint64_t step = 1; step <= 200; step++) {
			uint64_t start = random_below(&seed, BYTES),
				 size = 1 + random_below(&seed, 40);
			uint64_t owner = step * STACKS + random_below(&seed, STACKS);
			struct event map =
				event_at(&rig, EVENT_ALLOC, 10 * step, start, size, owner % STACKS);
			struct event unmap =
				event_at(&rig, EVENT_FREE, 10 * step + 5, start, size, 0);
			bool frees = random_below(&seed, 2);

			feed(&rig, frees ? unmap : map);
			for (uint64_t i = start; i < start + size; i++)
				owners[i] = frees ? 0 : owner;
		}
		for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
			if (owners[i])
				tally_add(&expected.of[owners[i] % STACKS][0],
					  (struct tally){ 1, !i || owners[i - 1] != owners[i] });
		}
		expect(&rig, &expected);
		rig_close(&rig);
	}
}

TEST(a_range_that_comes_late_is_cut_by_the_free_that_overtook_it)
{
	struct rig rig = rig_open(SPACE_PAGES, (struct matcher_options){ 0 });

	feed(&rig, event_at(&rig, EVENT_FREE, 20, 140, 10, 0));
	feed(&rig, event_at(&rig, EVENT_ALLOC, 10, 100, 100, 0));
	expect(&rig, &(struct totals){ .of[0][0] = { 90, 2 } });
	rig_close(&rig);
}

static int64_t bytes_of(const struct totals *totals)
{
	int64_t bytes = 0;

	for (int i = 0; i < STACKS; i++)
		bytes += totals->of[i][0].bytes + totals->of[i][1].bytes;
	return bytes;
}

TEST(each_moment_agrees_with_brute_force)
{
	for (uint64_t run = 0; run < 3 * RUNS; run++) {
		enum moment moment = MOMENT_PEAK + run % 3;
		uint64_t seed = random_seed(run), chosen = 1 + random_below(&seed, STEPS),
			 highest = 0;
		struct rig rig =
			rig_open(SPACE_HEAP, (struct matcher_options){ .moment = moment,
								       .moment_time = chosen });
		struct totals expected = { 0 };
		struct cell cells[60] = { 0 };

		for (uint64_t time = 1; time <= STEPS; time++) {
			uint64_t address = random_below(&seed, ARRAY_SIZE(cells));
			uint64_t rss = 1 + random_below(&seed, 1000);
			struct cell *cell = &cells[address];
			struct totals now;

			*cell = (struct cell){ random_below(&seed, 2), false,
					       random_below(&seed, 1000),
					       random_below(&seed, STACKS) };
			feed(&rig, event_at(&rig, cell->live ? EVENT_ALLOC : EVENT_FREE, time,
					    address, cell->size, cell->stack));
			feed(&rig,
			     (struct event){ .time = time, .kind = EVENT_RSS, .rss.bytes = rss });
			now = totals_of_cells(cells, ARRAY_SIZE(cells));
			if (moment == MOMENT_PEAK     ? bytes_of(&now) > bytes_of(&expected) :
			    moment == MOMENT_PEAK_RSS ? rss > highest :
							time <= chosen)
				expected = now;
			highest = MAX(highest, rss);
		}
		expect(&rig, &expected);
		rig_close(&rig);
	}
}

TEST(an_exec_ends_a_space_and_an_exit_keeps_it_safe_from_later_gaps)
{
	struct rig rig = rig_open(SPACE_HEAP, (struct matcher_options){ 0 });

	for (uint32_t process = 0; process < 3; process++) {
		struct event event = event_at(&rig, EVENT_ALLOC, 1 + process, 100, 8, process);

		event.space = space_id(SPACE_HEAP, process);
		feed(&rig, event);
	}
	feed(&rig, (struct event){ 10, EVENT_EXEC, .space = space_id(SPACE_HEAP, 0) });
	feed(&rig, (struct event){ 11, EVENT_EXIT, .space = space_id(SPACE_HEAP, 1) });
	feed(&rig, gap_at(12, 13));
	expect(&rig, &(struct totals){ .of[1][0] = { 8, 1 }, .of[2][1] = { 8, 1 } });
	rig_close(&rig);
}

TEST(early_frees_are_collected_by_age_and_by_count)
{
	struct rig rig = rig_open(SPACE_SLAB, (struct matcher_options){ 0 });
	struct live_stats stats;

	for (uint64_t i = 1; i <= 100000; i++)
		feed(&rig, event_at(&rig, EVENT_FREE, i, 64 * i, 0, 0));
	stats = matcher_stats(rig.matcher);
	assert_int_equal(stats.counts.unmatched_frees, 100000);
	assert_in_range(stats.early_frees, 1000, 20000);
	feed(&rig, event_at(&rig, EVENT_FREE, 2 * SECOND, 8, 0, 0));
	stats = matcher_stats(rig.matcher);
	assert_int_equal(stats.early_frees, 1);
	expect(&rig, &(struct totals){ 0 });
	rig_close(&rig);
}

TEST(at_the_cap_uncertain_objects_are_folded_first_and_totals_stay_whole)
{
	struct rig rig = rig_open(SPACE_SLAB, (struct matcher_options){ .max_memory = 4 * MIB });
	struct live_stats stats = { 0 };
	struct totals totals;
	int64_t count = 0;

	for (uint64_t i = 1; i <= 20000; i++)
		feed(&rig, event_at(&rig, EVENT_ALLOC, i, 64 * i, 10, 0));
	feed(&rig, gap_at(20001, 20001));
	for (uint64_t i = 30000; count < 200000; i++, count++) {
		if (count % 1000 == 0 && !stats.counts.evicted) {
			stats = matcher_stats(rig.matcher);
			expect(&rig, &(struct totals){ .of[0][1] = { 200000, 20000 },
						       .of[1][0] = { 10 * count, count } });
		}
		feed(&rig, event_at(&rig, EVENT_ALLOC, i, 64 * i, 10, 1));
	}
	stats = matcher_stats(rig.matcher);
	assert_in_range(stats.object_memory, 2 * MIB, 4 * MIB);
	totals = totals_of(&rig, true);
	assert_int_equal(totals.of[1][0].objects, stats.counts.live);
	assert_int_equal(bytes_of(&totals), 10 * (20000 + count));
	rig_close(&rig);
}

TEST(a_sampled_object_takes_back_what_it_added)
{
	struct rig rig =
		rig_open(SPACE_HEAP, (struct matcher_options){ .origin.sample_interval = 1000 });
	struct totals totals;

	for (uint64_t i = 1; i <= 10000; i++)
		feed(&rig, event_at(&rig, EVENT_ALLOC, i, 64 * i, 1000, 0));
	/* Each stands for 1 / (1 - 1/e) = 1.582 objects. */
	totals = totals_of(&rig, false);
	assert_in_range(totals.of[0][0].objects, 15620, 16020);
	for (uint64_t i = 1; i <= 10000; i++)
		feed(&rig, event_at(&rig, EVENT_FREE, 20000 + i, 64 * i, 0, 0));
	expect(&rig, &(struct totals){ 0 });
	rig_close(&rig);
}

TEST(sampled_pages_are_estimates_and_do_not_cut_each_other)
{
	struct rig rig =
		rig_open(SPACE_PAGES, (struct matcher_options){ .origin.sample_interval = 32768 });

	/* Each is known by one page, and so seems to overlap the next. */
	for (uint64_t i = 1; i <= 10000; i++)
		feed(&rig, event_at(&rig, EVENT_ALLOC, i, 4096 * i, 32768, 0));
	assert_in_range(totals_of(&rig, false).of[0][0].objects, 15620, 16020);
	for (uint64_t i = 1; i <= 10000; i++)
		feed(&rig, event_at(&rig, EVENT_FREE, 20000 + i, 4096 * i, 4096, 0));
	expect(&rig, &(struct totals){ 0 });
	rig_close(&rig);
}

TEST(references_agree_with_a_stack_for_each_address)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		struct rig rig = rig_open(SPACE_CUSTOM,
					  (struct matcher_options){ .origin.traits = ORIGIN_REFS });
		static uint8_t taken_by[8][STEPS];
		struct totals expected = { 0 };
		size_t depths[8] = { 0 };

		for (uint64_t step = 0; step < STEPS; step++) {
			uint64_t random = hash_mix(seed, step), object = random % 8,
				 stack = (random >> 8) % STACKS;
			bool get = (random >> 32) % 100 < 52;

			/* Several events share each time, and keep their order. */
			feed(&rig, event_at(&rig, get ? EVENT_ALLOC : EVENT_FREE, 1 + step / 3,
					    8 + 8 * object, 1, stack));
			if (get) {
				taken_by[object][depths[object]++] = (uint8_t)stack;
				tally_add(&expected.of[stack][0], (struct tally){ 1, 1 });
			} else if (depths[object]) {
				tally_subtract(&expected.of[taken_by[object][--depths[object]]][0],
					       (struct tally){ 1, 1 });
			}
		}
		expect(&rig, &expected);
		rig_close(&rig);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			objects_agree_with_a_naive_model_under_reuse_ties_lateness_and_gaps),
		cmocka_unit_test(a_large_working_set_agrees_with_the_model_too),
		cmocka_unit_test(ranges_agree_with_a_map_of_bytes),
		cmocka_unit_test(a_range_that_comes_late_is_cut_by_the_free_that_overtook_it),
		cmocka_unit_test(each_moment_agrees_with_brute_force),
		cmocka_unit_test(references_agree_with_a_stack_for_each_address),
		cmocka_unit_test(an_exec_ends_a_space_and_an_exit_keeps_it_safe_from_later_gaps),
		cmocka_unit_test(early_frees_are_collected_by_age_and_by_count),
		cmocka_unit_test(
			at_the_cap_uncertain_objects_are_folded_first_and_totals_stay_whole),
		cmocka_unit_test(a_sampled_object_takes_back_what_it_added),
		cmocka_unit_test(sampled_pages_are_estimates_and_do_not_cut_each_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
