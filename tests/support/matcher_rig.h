/* SPDX-License-Identifier: GPL-2.0 */
/* A matcher with a few stacks, for a unit test to feed events and to check the totals of. */
#pragma once

#include "unit.h"

#include "matcher/matcher.h"

#define STACKS 6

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

static inline struct rig rig_open(enum space_kind kind, struct matcher_options options)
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

static inline void rig_close(struct rig *rig)
{
	matcher_free(rig->matcher);
	stack_table_free(rig->table);
}

static inline struct event event_at(const struct rig *rig, enum event_kind kind, uint64_t time,
				    uint64_t address, uint64_t size, uint64_t stack)
{
	return (struct event){ .time = time,
			       .kind = kind,
			       .space = space_id(rig->kind, 0),
			       .address = address,
			       .size = size,
			       .stack = rig->stacks[stack] };
}

static inline void feed(struct rig *rig, struct event event)
{
	assert_int_equal(matcher_take(rig->matcher, &event), 0);
}

static inline struct event gap_at(uint64_t time, uint64_t until)
{
	return (struct event){ .time = time, .kind = EVENT_GAP, .gap = { until, 0, 1 } };
}

static inline struct totals totals_of(struct rig *rig, bool walk)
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

static inline void expect(struct rig *rig, const struct totals *expected)
{
	for (int walk = 0; walk < 2; walk++) {
		struct totals totals = totals_of(rig, walk);

		assert_memory_equal(&totals, expected, sizeof(totals));
	}
}
