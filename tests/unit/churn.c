// SPDX-License-Identifier: GPL-2.0
/* The counts of churn against a naive model, on seeded random histories and on chosen ones. */
#include "support/unit.h"

#include "matcher/matcher.h"
#include "util/clock.h"

#define STACKS 4
#define THREADS 5
#define ADDRESSES 24
#define RUNS 60
#define STEPS 1500

struct rig {
	struct stack_table *table;
	const struct stack *stacks[STACKS];
	struct matcher *matcher;
	uint32_t space;
};

static struct rig rig_open(enum space_kind kind)
{
	struct rig rig = { .table = stack_table_new(0), .space = space_id(kind, 0) };
	uint32_t traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_TIMES;

	for (int i = 0; i < STACKS; i++) {
		struct frame *frame = stack_table_label(rig.table, (char[]){ (char)('a' + i), 0 });

		rig.stacks[i] = stack_table_intern(
			rig.table, &(struct stack){ &frame, frame, .depth = 1, .space = kind });
	}
	rig.matcher = matcher_new(
		&(struct matcher_options){ rig.table, { .traits = traits }, .counts_churn = true });
	require(rig.matcher);
	return rig;
}

static void feed(struct rig *rig, struct event event)
{
	event.space = rig->space;
	assert_int_equal(matcher_take(rig->matcher, &event), 0);
}

/* Closes the rig, and gives the churn of each stack. */
static void rig_finish(struct rig *rig, struct churn churn[STACKS])
{
	struct profile *profile =
		matcher_profile(rig->matcher, &(struct profile_request){ .churn = true }, 0);

	require(profile);
	for (size_t i = 0; i < profile->row_count; i++)
		churn_add(&churn[profile->rows[i].stack->id], &profile->rows[i].churn);
	profile_free(profile);
	matcher_free(rig->matcher);
	stack_table_free(rig->table);
}

/* The model numbers each thread's allocations. */
struct model {
	struct {
		bool live;
		uint64_t stack, tid, number;
	} cells[ADDRESSES];
	uint64_t allocations[THREADS];
	struct churn churn[STACKS];
};

static void take_a_step(struct rig *rig, struct model *model, uint64_t time, uint64_t *seed)
{
	const struct tally one = { 4096, 1 };
	uint64_t choice = random_below(seed, 16), at = random_below(seed, ADDRESSES);
	uint64_t tid = random_below(seed, THREADS), stack = random_below(seed, STACKS);
	struct event event = { time,
			       EVENT_FREE,
			       .address = (at + 1) * 4096,
			       .size = 4096,
			       .stack = rig->stacks[stack],
			       .tid = (uint32_t)tid };
	typeof(&model->cells[0]) cell = &model->cells[at];

	if (!choice) {
		event.kind = EVENT_UNSAMPLED;
		model->allocations[tid]++;
	} else if (!cell->live || choice == 1) {
		event.kind = EVENT_ALLOC;
		*cell = (typeof(*cell)){ true, stack, tid, ++model->allocations[tid] };
		tally_add(&model->churn[stack].allocated, one);
	} else {
		cell->live = false;
		model->churn[cell->stack].lifetime.freed++;
		if (cell->number == model->allocations[cell->tid])
			tally_add(&model->churn[cell->stack].temporary, one);
	}
	feed(rig, event);
}

static void temporaries_agree_with_the_model_whichever_thread_frees_them(void **state UNUSED)
{
	for (uint64_t run = 1; run <= RUNS; run++) {
		struct rig rig = rig_open(run % 2 ? SPACE_HEAP : SPACE_PAGES);
		struct churn churn[STACKS] = { 0 };
		struct model model = { 0 };
		uint64_t seed = run;

		for (uint64_t time = 1; time <= STEPS; time++)
			take_a_step(&rig, &model, time, &seed);
		rig_finish(&rig, churn);
		for (size_t i = 0; i < STACKS; i++) {
			assert_int_equal(
				tally_compare(churn[i].allocated, model.churn[i].allocated), 0);
			assert_int_equal(
				tally_compare(churn[i].temporary, model.churn[i].temporary), 0);
			assert_int_equal(churn[i].lifetime.freed, model.churn[i].lifetime.freed);
		}
	}
}

static void the_usual_lifetime_is_not_moved_by_a_few_long_lives(void **state UNUSED)
{
	const uint64_t usual[STACKS] = { 50, 30 * MICROSECOND, 7 * MILLISECOND, 2 * MINUTE };
	struct rig rig = rig_open(SPACE_HEAP);
	struct churn churn[STACKS] = { 0 };
	uint64_t time = 1;

	for (size_t i = 0; i < (size_t)10 * STACKS; i++) {
		feed(&rig, (struct event){ time++, EVENT_ALLOC, .address = 16, .size = 8,
					   .stack = rig.stacks[i / 10] });
		time += (i % 10 < 3 ? HOUR : usual[i / 10]) - 1;
		feed(&rig, (struct event){ time++, EVENT_FREE, .address = 16 });
	}
	rig_finish(&rig, churn);
	for (size_t i = 0; i < STACKS; i++)
		assert_int_equal(churn[i].lifetime.median, MAX(usual[i], SHORTEST_LIFETIME));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(temporaries_agree_with_the_model_whichever_thread_frees_them),
		cmocka_unit_test(the_usual_lifetime_is_not_moved_by_a_few_long_lives),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
