// SPDX-License-Identifier: GPL-2.0
/* The matcher against naive models, on seeded random histories and on a few chosen ones. */
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>

#include "matcher/matcher.h"
#include "util/clock.h"
#include "util/hash.h"
#include "util/units.h"

#define STACKS 6
#define RUNS 150
#define STEPS 1500

struct rig {
	struct stack_table *table;
	const struct stack *stacks[STACKS];
	struct matcher *matcher;
	enum space_kind kind;
};

/* What is live on each stack: certain, and uncertain. */
struct totals {
	struct tally of[STACKS][2];
};

static struct rig rig_open(enum space_kind kind, struct matcher_options options)
{
	struct rig rig = { .table = stack_table_new(0), .kind = kind };

	for (int i = 0; i < STACKS; i++) {
		struct frame *frame = stack_table_label(rig.table, (char[]){ (char)('a' + i), 0 });

		rig.stacks[i] = stack_table_intern(
			rig.table, &(struct stack){ &frame, frame, .depth = 1, .space = kind });
	}
	options.stacks = rig.table;
	options.origin.traits |= ORIGIN_SIZES | ORIGIN_COUNTS;
	rig.matcher = matcher_new(&options);
	return rig;
}

static void rig_close(struct rig *rig)
{
	matcher_free(rig->matcher);
	stack_table_free(rig->table);
}

static struct event event_at(const struct rig *rig, enum event_kind kind, uint64_t time,
			     uint64_t address, uint64_t size, uint64_t stack)
{
	return (struct event){ .time = time,
			       .kind = kind,
			       .space = space_id(rig->kind, 0),
			       .address = address,
			       .size = size,
			       .stack = rig->stacks[stack] };
}

static void feed(struct rig *rig, struct event event)
{
	assert_int_equal(matcher_take(rig->matcher, &event), 0);
}

static struct event gap_at(uint64_t time, uint64_t until)
{
	return (struct event){ .time = time, .kind = EVENT_GAP, .gap = { until, 0, 1 } };
}

static struct totals totals_of(struct rig *rig, bool walk)
{
	struct profile *profile = matcher_profile_at(
		rig->matcher, &(struct profile_request){ .objects = walk }, UINT64_MAX);
	const struct counts *counts = &profile->counts;
	struct totals totals = { 0 };

	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		tally_add(&totals.of[row->stack->id][row->uncertainty != UNCERTAINTY_NONE],
			  row->live);
	}
	assert_int_equal(counts->allocations, counts->freed + counts->replaced + counts->evicted +
						      counts->ended + counts->live);
	profile_free(profile);
	return totals;
}

static void expect(struct rig *rig, const struct totals *expected)
{
	for (int walk = 0; walk < 2; walk++) {
		struct totals totals = totals_of(rig, walk);

		assert_memory_equal(&totals, expected, sizeof(totals));
	}
}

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
			objects_agree_with_a_naive_model_under_reuse_ties_lateness_and_gaps),
		cmocka_unit_test(a_large_working_set_agrees_with_the_model_too),
		cmocka_unit_test(ranges_agree_with_a_map_of_bytes),
		cmocka_unit_test(a_range_that_comes_late_is_cut_by_the_free_that_overtook_it),
		cmocka_unit_test(each_moment_agrees_with_brute_force),
		cmocka_unit_test(
			reuse_makes_a_site_uncertain_unless_a_gap_or_a_correction_explains_it),
		cmocka_unit_test(a_blind_site_stays_uncertain_though_some_of_its_frees_are_seen),
		cmocka_unit_test(unseen_frees_concern_a_whole_cache_only_if_it_is_not_shared),
		cmocka_unit_test(a_cache_that_is_found_later_names_every_stack_of_the_call_site),
		cmocka_unit_test(deferred_frees_make_only_their_own_stacks_uncertain),
		cmocka_unit_test(references_agree_with_a_stack_for_each_address),
		cmocka_unit_test(a_repeated_address_is_missing_evidence_in_a_users_own_events),
		cmocka_unit_test(growth_outranks_reuse_only_once_it_has_outlasted_rcu),
		cmocka_unit_test(an_exec_ends_a_space_and_an_exit_keeps_it_safe_from_later_gaps),
		cmocka_unit_test(early_frees_are_collected_by_age_and_by_count),
		cmocka_unit_test(
			at_the_cap_uncertain_objects_are_folded_first_and_totals_stay_whole),
		cmocka_unit_test(a_sampled_object_takes_back_what_it_added),
		cmocka_unit_test(sampled_pages_are_estimates_and_do_not_cut_each_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
