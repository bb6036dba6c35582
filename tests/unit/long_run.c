// SPDX-License-Identifier: GPL-2.0
/*
 * The matcher over many processes. One that folds ended processes and frees dead stacks must agree
 * with one that keeps everything, and programs that come and go are no growth.
 */
#include "support/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "matcher/matcher.h"
#include "size_class.h"
#include "util/clock.h"
#include "util/hashmap.h"

#define RUNS 4
#define PROCESSES 400
#define BLOCKS 60
#define USUAL_STACKS 5
#define SERVER 1

struct twin {
	struct stack_table *table;
	struct matcher *matcher;
};

static struct twin twin_open(bool tidies, uint64_t sample_interval)
{
	struct twin twin = { stack_table_new(0) };

	twin.matcher = matcher_new(&(struct matcher_options){
		.stacks = twin.table,
		.origin = { .traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_TIMES,
			    .sample_interval = sample_interval },
		.folds_ended = tidies,
	});
	require(twin.matcher);
	return twin;
}

/* The stack and the thread name are given by number, since each twin has a table of its own. */
static void feed(const struct twin twins[2], struct event event, uint64_t stack)
{
	char name[32];

	snprintf(name, sizeof(name), "%llu", (unsigned long long)stack);
	for (const struct twin *twin = twins; twin < twins + 2; twin++) {
		if (event.kind == EVENT_ALLOC) {
			struct frame *frame = stack_table_label(twin->table, name);

			event.stack = stack_table_intern(
				twin->table,
				&(struct stack){ &frame, .depth = 1, .space = SPACE_HEAP });
			event.comm = stack_table_comm(twin->table, event.size % 2 ? "odd" : "even");
		}
		assert_int_equal(matcher_take(twin->matcher, &event), 0);
	}
}

/* Sums up all that the rows say, in a way that does not depend on their order or on stacks' ids. */
static uint64_t digest_of(const struct twin *twin, struct profile_request request,
			  struct tally *allocated)
{
	struct profile *profile = matcher_profile(twin->matcher, &request, 0);
	uint64_t digest = hash_bytes(&profile->counts, sizeof(profile->counts), 0);

	*allocated = (struct tally){ 0 };
	for (const struct row *row = profile->rows; row < profile->rows + profile->row_count;
	     row++) {
		const char *name = frame_function(row->stack->frames[0]);
		const int64_t facts[] = { row->live.bytes,
					  row->live.objects,
					  row->ended.bytes,
					  (int64_t)row->ended_processes,
					  row->uncertainty,
					  row->verdicts,
					  row->evidence.indirect.bytes,
					  row->evidence.per_hour.bytes,
					  row->runtime,
					  row->runtime_state,
					  row->comm_total_count ? row->comm_totals[0].live.bytes :
								  0 };

		tally_add(allocated, row->churn.allocated);
		if (!tally_empty(row->live))
			digest +=
				hash_bytes(facts, sizeof(facts), hash_bytes(name, strlen(name), 0));
	}
	digest += profile->suppressed_count ? (uint64_t)profile->suppressed->matched.bytes : 0;
	profile_free(profile);
	return digest;
}

static void expect_agreement(const struct twin twins[2])
{
	for (int walk = 0; walk < 2; walk++) {
		struct profile_request request = { .dead_stacks = true, .comm_totals = walk };
		struct tally allocated[2];

		assert_int_equal(digest_of(&twins[0], request, &allocated[0]),
				 digest_of(&twins[1], request, &allocated[1]));
		assert_memory_equal(&allocated[0], &allocated[1], sizeof(*allocated));
	}
}

/* The server frees each block of a new stack at once, but for the odd one that it leaks. */
static void serve(const struct twin twins[2], uint64_t *seed, uint64_t *time)
{
	struct event event = { .time = *time += MILLISECOND,
			       .kind = EVENT_ALLOC,
			       .space = space_id(SPACE_HEAP, SERVER) };

	event.address = *time;
	event.size = 1 + random_below(seed, 200);
	feed(twins, event, *time);
	event.kind = EVENT_FREE;
	if (random_below(seed, 100))
		feed(twins, event, 0);
}

static void run_child(const struct twin twins[2], uint32_t serial, bool scans, uint64_t *seed,
		      uint64_t *time)
{
	static const uint8_t fates[] = { EVENT_FREE, EVENT_UNREACHABLE, EVENT_RUNTIME_BLOCK,
					 EVENT_IGNORED };
	struct event event = { .space = space_id(SPACE_HEAP, serial) }, news = event;

	for (uint64_t i = 1; i <= BLOCKS; i++) {
		serve(twins, seed, time);
		event = (struct event){ .time = *time, .kind = EVENT_ALLOC, .space = event.space };
		event.address = 4096 * i;
		event.size = 1 + random_below(seed, 200);
		feed(twins, event, random_below(seed, USUAL_STACKS));
		event.kind = fates[scans ? random_below(seed, ARRAY_SIZE(fates)) : 0];
		event.flags = random_below(seed, 2) ? EVENT_INDIRECT : 0;
		if (random_below(seed, 2))
			feed(twins, event, 0);
	}
	news.time = *time;
	if (!random_below(seed, 100))
		feed(twins,
		     (struct event){ .time = *time, .kind = EVENT_GAP, .gap = { *time, 0, 1 } }, 0);
	news.kind = random_below(seed, 2) ? EVENT_UNCERTAIN : EVENT_RUNTIME_STATE;
	if (news.kind == EVENT_UNCERTAIN)
		news.uncertain.reason = UNCERTAINTY_BYPASSED;
	else
		news.runtime.state = RUNTIME_UNREAD;
	if (scans && !random_below(seed, 10))
		feed(twins, news, 0);
	feed(twins, (struct event){ .time = *time, .kind = EVENT_EXIT, .space = event.space }, 0);
}

TEST(tidying_changes_no_total_and_no_verdict)
{
	for (uint64_t run = 0; run < RUNS; run++) {
		uint64_t seed = random_seed(run), time = 0, interval = run % 2 ? 128 : 0;
		struct twin twins[] = { twin_open(false, interval), twin_open(true, interval) };
		struct matcher *tidy = twins[1].matcher;

		for (uint32_t serial = SERVER + 1; serial < PROCESSES; serial++) {
			run_child(twins, serial, run / 2, &seed, &time);
			assert_int_equal(matcher_fold_ended(tidy, time - 100 * MILLISECOND), 0);
			if (matcher_wants_sweep(tidy))
				assert_int_equal(matcher_sweep_stacks(tidy, &(struct hashmap){ 0 }),
						 0);
			if (serial % 50 == 0)
				expect_agreement(twins);
		}
		assert_true(stack_table_count(twins[1].table) <
			    stack_table_count(twins[0].table) / 4);
		assert_true(matcher_stats(tidy).object_memory <
			    matcher_stats(twins[0].matcher).object_memory / 10);
		for (int i = 0; i < 2; i++) {
			matcher_free(twins[i].matcher);
			stack_table_free(twins[i].table);
		}
	}
}

#define TICKS 1000
#define TICK (100 * MILLISECOND)
#define BLOCK_SIZE 32768

/*
 * A series of programs, each of which lives for so many ticks and gains a block at each. The blocks
 * are counted, and with `is_traced` also sampled.
 */
static struct profile *profile_of_series(struct twin *twin, uint64_t life, enum event_kind end,
					 bool is_traced)
{
	struct frame *frame = stack_table_label(twin->table, "gain");
	const struct stack *stack = stack_table_intern(
		twin->table, &(struct stack){ &frame, .depth = 1, .space = SPACE_HEAP });

	for (uint64_t tick = 0; tick < TICKS; tick++) {
		struct event base = { .time = (tick + 1) * TICK,
				      .space = space_id(SPACE_HEAP, (uint32_t)(1 + tick / life)),
				      .size_class = size_class_of(BLOCK_SIZE) };
		struct event count = base, block = base;

		count.kind = EVENT_BLOCK_COUNT;
		count.block_count.change = 1;
		count.block_count.interval = 1;
		assert_int_equal(matcher_take(twin->matcher, &count), 0);
		block.kind = EVENT_ALLOC;
		block.address = (tick + 1) * BLOCK_SIZE;
		block.size = BLOCK_SIZE;
		block.stack = stack;
		if (is_traced)
			assert_int_equal(matcher_take(twin->matcher, &block), 0);
		base.kind = (uint8_t)end;
		if ((tick + 1) % life == 0)
			assert_int_equal(matcher_take(twin->matcher, &base), 0);
	}
	return matcher_profile(twin->matcher, &(struct profile_request){ 0 }, 0);
}

TEST(only_what_a_lasting_program_gains_is_growth)
{
	static const struct {
		uint64_t life;
		enum event_kind end;
		bool is_traced, grows_in_no_stack, grows;
	} cases[] = {
		{ 10, EVENT_EXIT },
		{ 10, EVENT_EXIT, true },
		{ 90, EVENT_EXIT },
		{ 10, EVENT_EXEC },
		{ 300, EVENT_EXEC },
		{ 2 * TICKS, EVENT_EXIT, false, true },
		{ TICKS, EVENT_EXIT, false, true },
		{ 350, EVENT_EXEC, true, false, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct twin twin = twin_open(false, 1024);
		struct profile *profile =
			profile_of_series(&twin, cases[i].life, cases[i].end, cases[i].is_traced);
		bool grows = profile->row_count && profile->rows->verdicts & VERDICT_GROWING;

		if (grows != cases[i].grows ||
		    (profile->untraced.bytes > 0) != cases[i].grows_in_no_stack)
			fail_msg("case %zu: the stack grows: %d; in no stack: %lld bytes", i, grows,
				 (long long)profile->untraced.bytes);
		profile_free(profile);
		matcher_free(twin.matcher);
		stack_table_free(twin.table);
	}
}

/* An idle server frees its old heap when it is reloaded, and the next program has nothing to do. */
TEST(what_a_program_frees_at_its_end_is_no_growth_before_it)
{
	static const enum event_kind ends[] = { EVENT_EXEC, EVENT_EXIT };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		struct twin twin = twin_open(false, 1024);
		struct event event = { .kind = EVENT_BLOCK_COUNT,
				       .space = space_id(SPACE_HEAP, SERVER),
				       .size_class = size_class_of(BLOCK_SIZE),
				       .block_count = { 0, 1 } };
		struct profile *profile;

		for (uint64_t tick = 1; tick <= TICKS; tick++) {
			event.time = tick * TICK;
			event.block_count.change = tick == TICKS ? -100 : 0;
			assert_int_equal(matcher_take(twin.matcher, &event), 0);
		}
		event.kind = (uint8_t)ends[i];
		assert_int_equal(matcher_take(twin.matcher, &event), 0);
		profile = matcher_profile(twin.matcher, &(struct profile_request){ 0 }, 0);
		assert_int_equal(profile->untraced.bytes, 0);
		profile_free(profile);
		matcher_free(twin.matcher);
		stack_table_free(twin.table);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tidying_changes_no_total_and_no_verdict),
		cmocka_unit_test(only_what_a_lasting_program_gains_is_growth),
		cmocka_unit_test(what_a_program_frees_at_its_end_is_no_growth_before_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
