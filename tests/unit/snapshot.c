// SPDX-License-Identifier: GPL-2.0
/* A snapshot holds all of a profile, whatever its numbers and names. */
#include "formats/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "support/unit.h"
#include "util/arena.h"

#define SERIES_LENGTH 3

struct maker {
	uint64_t seed;
	struct stack_table *stacks;
	struct profile *profile;
};

/* Of any width, and often 0, which is left out of the file. */
static uint64_t any_number(struct maker *maker)
{
	uint64_t dropped = random_below(&maker->seed, 80);

	return dropped < 64 ? random_next(&maker->seed) >> dropped : 0;
}

static struct tally any_tally(struct maker *maker)
{
	return (struct tally){ (int64_t)any_number(maker), (int64_t)any_number(maker) };
}

static const char *any_text(struct maker *maker)
{
	static const char *const pieces[] = {
		"a",	    "\"",	    "\\",
		"\n",	    "\033[2J",	    "\x7f",
		"\xc2\x9b", "\xc3\xa9",	    "\xff",
		"\xc3",	    "\xee\xbe\x80", "\xee\xbf\xbf",
		"\xee",	    "\xed\xa0\x80", "\xf0\x9f\x92\xa7",
		"\\u0041",
	};
	char text[64] = "";
	size_t length = 0;

	for (uint64_t count = random_below(&maker->seed, 6); count; count--)
		length += (size_t)snprintf(text + length, sizeof(text) - length, "%s",
					   pieces[random_below(&maker->seed, ARRAY_SIZE(pieces))]);
	return stack_table_string(maker->stacks, text, length);
}

static const char *maybe_text(struct maker *maker)
{
	return random_below(&maker->seed, 4) ? any_text(maker) : NULL;
}

static struct frame *any_frame(struct maker *maker)
{
	struct line lines[2];
	struct frame_text text = {
		maybe_text(maker),
		maybe_text(maker),
		any_number(maker),
		any_number(maker),
		any_number(maker),
		lines,
		(uint32_t)random_below(&maker->seed, 3),
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		lines[i] =
			(struct line){ maybe_text(maker), maybe_text(maker),
				       (uint32_t)any_number(maker), random_below(&maker->seed, 2) };
	return stack_table_import(maker->stacks, &text);
}

static void add_any_row(struct maker *maker)
{
	struct frame *frames[] = { any_frame(maker), any_frame(maker), any_frame(maker) };
	struct stack model = {
		.frames = frames,
		.site = random_below(&maker->seed, 2) ? any_frame(maker) : NULL,
		.depth = (uint32_t)random_below(&maker->seed, 4),
		.space = (enum space_kind)random_below(&maker->seed, SPACE_KINDS),
		.detail = (enum stack_detail)random_below(&maker->seed, STACK_DETAILS),
		.cache = maybe_text(maker),
		.reclaimable = random_below(&maker->seed, 2),
	};
	struct comm_total comm_total = { any_text(maker), any_tally(maker) };
	struct process_total process = { (uint32_t)any_number(maker), maybe_text(maker),
					 random_below(&maker->seed, 2), any_tally(maker) };
	struct holder_step steps[] = { { NULL, any_number(maker) }, { NULL, any_number(maker) } };
	int64_t series[SERIES_LENGTH] = { (int64_t)any_number(maker), 0, -1 };
	struct row *row =
		profile_add_row(maker->profile, stack_table_intern(maker->stacks, &model));

	require(row);
	row->live = any_tally(maker);
	row->before = any_tally(maker);
	row->churn = (struct churn){ any_tally(maker),
				     any_tally(maker),
				     { any_number(maker), 2, any_number(maker) } };
	row->churn_before =
		(struct churn){ any_tally(maker), any_tally(maker), { 1, any_number(maker), 3 } };
	row->uncertainty = (enum uncertainty)random_below(&maker->seed, UNCERTAINTIES);
	row->verdicts = (uint32_t)random_below(&maker->seed, 8);
	for (size_t i = 0; i < sizeof(row->evidence) / sizeof(uint64_t); i++)
		((uint64_t *)&row->evidence)[i] = any_number(maker);
	memset(&row->evidence.too_short, 0, sizeof(uint64_t));
	row->evidence.too_short = random_below(&maker->seed, 2);
	row->evidence.open = (enum open_question)random_below(&maker->seed, OPEN_QUESTIONS);
	memset(&row->evidence.excuse, 0, sizeof(uint64_t));
	row->evidence.excuse = (enum excuse)random_below(&maker->seed, EXCUSES);
	row->ended = any_tally(maker);
	row->ended_processes = any_number(maker);
	row->processes = arena_copy(maker->profile->arena, &process, sizeof(process));
	row->process_count = 1;
	steps[1].stack = row->stack;
	require(!profile_set_holder(
		maker->profile, row,
		&(struct holder){ maybe_text(maker), any_tally(maker), steps, ARRAY_SIZE(steps) }));
	row->comm_total_count = random_below(&maker->seed, 2);
	row->comm_totals = arena_copy(maker->profile->arena, &comm_total, sizeof(comm_total));
	if (random_below(&maker->seed, 2))
		row->series = arena_copy(maker->profile->arena, series, sizeof(series));
}

static void make_any_profile(struct maker *maker)
{
	struct origin origin = {
		any_text(maker),
		maybe_text(maker),
		maybe_text(maker),
		(uint32_t)random_below(&maker->seed, 2 * ORIGIN_PROCESSES),
		(uint32_t)random_below(&maker->seed, 1 << SPACE_KINDS),
		any_number(maker),
		any_number(maker),
		(int64_t)any_number(maker),
	};
	struct suppressed rule = { any_text(maker), random_below(&maker->seed, 2),
				   any_tally(maker) };
	struct cache_change cache = { any_text(maker), true, (int64_t)any_number(maker),
				      (int64_t)any_number(maker) };
	struct selection only = { any_text(maker), true };
	struct profile *profile = maker->profile = profile_new(&origin);

	require(profile);
	profile->moment = (enum moment)random_below(&maker->seed, MOMENT_TIME + 1);
	profile->time = any_number(maker);
	profile->rss = any_number(maker);
	for (size_t i = 0; i < sizeof(profile->counts) / sizeof(uint64_t); i++)
		((uint64_t *)&profile->counts)[i] = any_number(maker);
	profile->difference = true;
	profile->origin.traits = origin_traits_from_file(profile->origin.traits);
	profile->missing = (uint32_t)any_number(maker) & (missing_bit(MISSING_REASONS) - 1);
	profile->untraced.bytes = (int64_t)any_number(maker);
	profile->untraced.per_hour = (int64_t)any_number(maker);
	profile->untraced.span = any_number(maker);
	profile->untraced.part = (enum memory_part)random_below(&maker->seed, MEMORY_FILES);
	profile->suppressed = arena_copy(profile->arena, &rule, sizeof(rule));
	profile->suppressed_count = 1;
	profile->caches = arena_copy(profile->arena, &cache, sizeof(cache));
	profile->only = arena_copy(profile->arena, &only, sizeof(only));
	profile->warnings[0] = any_text(maker);
	profile->cache_count = profile->only_count = profile->warning_count = 1;
	profile->after = (struct side){ maybe_text(maker), maybe_text(maker), maybe_text(maker),
					any_number(maker) };
	for (size_t i = 0; i < MEMORY_PARTS; i++)
		profile->memory[i] = (int64_t)any_number(maker);
	profile->series_length = SERIES_LENGTH;
	profile->series_step = any_number(maker);
	for (uint64_t count = random_below(&maker->seed, 6); count; count--)
		add_any_row(maker);
}

static void assert_same_row(const struct row *a, const struct row *b)
{
	assert_ptr_equal(a->stack, b->stack);
	assert_memory_equal(&a->live, &b->live,
			    offsetof(struct row, holder.steps) - offsetof(struct row, live));
	assert_int_equal(b->holder.step_count, 2);
	assert_memory_equal(a->holder.steps, b->holder.steps, 2 * sizeof(*a->holder.steps));
	assert_memory_equal(&a->ended, &b->ended, sizeof(a->ended));
	assert_true(a->ended_processes == b->ended_processes && b->process_count == 1);
	assert_true(a->processes->pid == b->processes->pid &&
		    a->processes->arguments == b->processes->arguments &&
		    a->processes->ended == b->processes->ended);
	assert_memory_equal(&a->processes->live, &b->processes->live, sizeof(struct tally));
	assert_int_equal(a->comm_total_count, b->comm_total_count);
	assert_memory_equal(a->comm_totals, b->comm_totals,
			    a->comm_total_count * sizeof(*a->comm_totals));
	require(!a->series == !b->series);
	if (a->series)
		assert_memory_equal(a->series, b->series, SERIES_LENGTH * sizeof(*a->series));
}

/* Both are in one stack table, where equal names, frames and stacks are equal pointers. */
static void assert_same_profile(const struct profile *a, const struct profile *b)
{
	assert_memory_equal(&a->origin, &b->origin, sizeof(a->origin));
	assert_memory_equal(&a->counts, &b->counts, sizeof(a->counts));
	assert_true(a->moment == b->moment && a->time == b->time && a->rss == b->rss);
	assert_true(a->difference == b->difference &&
		    profile_is_incomplete(a) == profile_is_incomplete(b));
	assert_true(a->series_length == b->series_length && a->series_step == b->series_step);
	assert_int_equal(b->suppressed_count, 1);
	assert_ptr_equal(a->suppressed->pattern, b->suppressed->pattern);
	assert_int_equal(a->suppressed->built_in, b->suppressed->built_in);
	assert_memory_equal(&a->suppressed->matched, &b->suppressed->matched, sizeof(struct tally));
	assert_true(b->cache_count == 1 && b->only_count == 1 && b->warning_count == 1);
	assert_true(a->caches->name == b->caches->name && b->caches->reclaimable &&
		    a->caches->before == b->caches->before && a->caches->after == b->caches->after);
	assert_true(a->only->pattern == b->only->pattern && b->only->matched);
	assert_ptr_equal(a->warnings[0], b->warnings[0]);
	assert_memory_equal(&a->after, &b->after, sizeof(a->after));
	assert_int_equal(a->missing, b->missing);
	assert_memory_equal(&a->untraced, &b->untraced, sizeof(a->untraced));
	assert_memory_equal(a->memory, b->memory, sizeof(a->memory));
	assert_int_equal(a->row_count, b->row_count);
	for (size_t i = 0; i < a->row_count; i++)
		assert_same_row(&a->rows[i], &b->rows[i]);
}

TEST(any_profile_comes_back_as_it_was_from_text_that_is_safe_for_a_terminal)
{
	for (uint64_t run = 0; run < 1000; run++) {
		struct maker maker = { random_seed(run), stack_table_new(0) };
		struct reading reading = { .name = "snapshot", .stacks = maker.stacks };
		struct error error = { 0 };
		size_t size;
		char *text;
		FILE *stream = open_memstream(&text, &size);

		make_any_profile(&maker);
		assert_int_equal(snapshot_write(maker.profile, stream), 0);
		fclose(stream);
		assert_true(snapshot_reader.recognise(text, size));
		assert_true(!strpbrk(text, "\033\x7f\xff") && !strstr(text, "\xc2\x9b"));
		stream = fmemopen(text, size, "r");
		if (snapshot_reader.read(stream, &reading, &error))
			fail_msg("%s\n%s", error.text, text);
		assert_same_profile(maker.profile, reading.profile);
		fclose(stream);
		free(text);
		profile_free(reading.profile);
		profile_free(maker.profile);
		stack_table_free(maker.stacks);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			any_profile_comes_back_as_it_was_from_text_that_is_safe_for_a_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
