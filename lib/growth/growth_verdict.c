// SPDX-License-Identifier: GPL-2.0
/*
 * From histories to verdicts. A stack is growing if one of three things keeps rising:
 *
 * - its old survivors, those that have outlived nearly all that it ever freed. They show one
 *   leaked object among a million short-lived ones;
 * - its floor, the level below which it has not fallen since. That shows a collection that
 *   grows while its members are replaced;
 * - a block that is replaced by ever larger ones, which growth_resizes.c follows.
 *
 * The first two are tried by the clock; then by busy time, which stands still while the target
 * does; and then without the long pauses in which the target was idle. What rises for less than
 * MIN_EVIDENCE is not called growing, but is marked as too short.
 */
#include <errno.h>
#include <stdlib.h>

#include "growth.h"
#include "growth_internal.h"
#include "trend.h"
#include "util/arena.h"
#include "util/base.h"

/* Growth must have lasted for this part of the run, or else for LONG_SPAN. */
#define MIN_PART_OF_RUN 0.2
#define LONG_SPAN (10 * MINUTE)
/*
 * Shorter growth may be one loop that fills a table. It counts only if other work went on
 * meanwhile.
 */
#define SHORT_SPAN (100 * MILLISECOND)
#define MIN_BUSY_CELLS 6
/* Any start-up has stacks that allocate four or five times, so a few steps must take longer. */
#define STEPS_SPAN (500 * MILLISECOND)

/*
 * A survivor of some age is old if objects of that age outnumber, by this factor, the objects that
 * were freed after living at least half as long.
 */
#define OLD_MAJORITY 4
/* A rising floor must make up this part of the level, or it may be the drift of a steady one. */
#define MIN_FLOOR_PART 0.4

/*
 * Idle time is left out of a pause between two gains if the pause is this part of the gains' span.
 */
#define LONG_PAUSE 0.25
/* If a growing block has fewer other events than this around it, silence does not mean idleness. */
#define MIN_WORK_AROUND_BLOCK 100

#define SERIES_LENGTH 64
#define SERIES_STACKS 32

_Static_assert(HISTORY_BUCKETS <= TREND_MAX_GAINS, "every bucket may be a gain");

/* The blocks that have been growing by resizes. */
struct resized_blocks {
	struct resize_growth items[RESIZE_CHAINS];
	size_t count;
};

/* A timeline has all of a stack's buckets with their times, or only those that have gained. */
struct timeline {
	struct period {
		uint64_t from, to;
		struct tally tally;
		int64_t peak;
	} periods[HISTORY_BUCKETS];
	size_t count;
	uint64_t begin, end;
};

/* All rows of one stack. */
struct stack_sum {
	int64_t weight, uncertain_weight;
	struct row *heaviest;
	const struct summary *summary;
	struct evidence evidence;
	uint64_t rate_span; /* the time over which the rate was taken */
	bool growing;
	bool is_open; /* it is growing only if the target's idle time is left out */
};

static double place(const struct run_clock *run, bool busy, uint64_t time)
{
	return busy ? run_busy_place(run, time) : (double)time;
}

static double min_span(const struct run_clock *run)
{
	double part = MIN_PART_OF_RUN * (double)run->horizon;

	return MAX(MIN(part, (double)LONG_SPAN), (double)SHORT_SPAN);
}

static void trend_fill(struct trend *trend, const struct run_clock *run,
		       const struct timeline *gains, bool busy, bool by_objects)
{
	trend->count = gains->count;
	trend->begin = place(run, busy, gains->begin);
	trend->end = place(run, busy, gains->end);
	trend->min_span =
		!busy ? min_span(run) :
			MAX(MIN_PART_OF_RUN * run_busy_place(run, run->horizon), MIN_BUSY_CELLS);
	for (size_t i = 0; i < gains->count; i++) {
		const struct period *period = &gains->periods[i];

		trend->gains[i] = (struct gain){
			place(run, busy, period->from),
			place(run, busy, period->to),
			(double)(by_objects ? period->tally.objects : level_of(period->tally)),
		};
	}
}

/* The rate is what came after the first gain, over the time from that gain to the last. */
static void take_rate(struct stack_sum *sum, const struct timeline *gains, const struct rise *rise)
{
	/* What a busy stack held when it stopped has not leaked. */
	size_t count = gains->count - (rise->ends_in_outlier && sum->summary->deaths);
	const struct period *first = &gains->periods[rise->first];
	double hours = (double)MAX(gains->periods[count - 1].to - first->to, 1) / (double)HOUR;
	struct tally gained = { 0 };

	for (size_t i = rise->first + 1; i < count; i++)
		tally_add(&gained, gains->periods[i].tally);
	sum->rate_span = elapsed(first->to, gains->periods[count - 1].to);
	sum->evidence.per_hour.bytes = to_count((double)gained.bytes / hours);
	sum->evidence.per_hour.objects = to_count((double)gained.objects / hours);
	sum->evidence.span = elapsed(gains->periods[rise->onset].from, sum->summary->last_birth);
}

/* Moves the gains closer together by the idle time between them, and returns that time. */
static uint64_t close_idle_pauses(const struct run_clock *run, struct timeline *gains)
{
	struct period *periods = gains->periods;
	uint64_t span = elapsed(periods->from, periods[gains->count - 1].to);
	uint64_t idle = 0, work_from = periods->from, work_to = periods->to;

	for (size_t i = 1; i < gains->count; i++) {
		if ((double)elapsed(work_to, periods[i].from) > LONG_PAUSE * (double)span) {
			idle += run_idleness(run, work_from, work_to, periods[i].from).length;
			work_from = periods[i].from;
		}
		work_to = periods[i].to;
		periods[i].from -= idle;
		periods[i].to -= idle;
	}
	return idle;
}

/*
 * Idle time is no evidence that growth has stopped. But a warm-up that is followed by light work
 * looks the same, so after a trickle of events, or a pause that dwarfs the growth, it is left open.
 */
static bool rises_but_for_idle_time(const struct run_clock *run, struct stack_sum *sum,
				    const struct timeline *gains, bool floor)
{
	const struct period *last = &gains->periods[gains->count - 1];
	struct timeline closed = *gains;
	struct idleness tail;
	struct trend trend;
	struct rise rise;
	uint64_t between, span;

	if (elapsed(gains->periods->from, last->to) < MIN_EVIDENCE)
		return false;
	between = close_idle_pauses(run, &closed);
	tail = run_idleness(run, gains->periods[gains->count * 3 / 4].from, last->to, run->horizon);
	if (!between && !tail.length)
		return false;
	closed.end = MAX(last->to, elapsed(tail.length, gains->end)) - between;
	trend_fill(&trend, run, &closed, false, !floor);
	trend.min_span = MIN_EVIDENCE;
	if (!trend_is_steady(&trend, &rise) || (floor && !trend_is_even(&trend)))
		return false;
	span = elapsed(closed.periods[rise.onset].from, last->to - between);
	if (span < MIN_EVIDENCE)
		return false;
	take_rate(sum, &closed, &rise);
	sum->evidence.span = span;
	sum->is_open = tail.length && (!tail.silent || (double)span < min_span(run));
	return true;
}

static bool keeps_rising(const struct run_clock *run, struct stack_sum *sum,
			 const struct timeline *gains, bool floor)
{
	bool recent = gains->count &&
		      elapsed(gains->periods[gains->count - 1].to, run->end) <= run->grace;
	bool by_steps = !floor && elapsed(gains->begin, sum->summary->last_birth) >= STEPS_SPAN;
	struct trend trend;
	struct rise rise;

	for (int busy = 0; busy <= recent; busy++) {
		trend_fill(&trend, run, gains, busy, !floor);
		if (trend_is_steady(&trend, &rise) ? !floor || trend_is_even(&trend) :
						     by_steps && trend_is_stepwise(&trend, &rise)) {
			take_rate(sum, gains, &rise);
			sum->is_open = false;
			return true;
		}
	}
	return gains->count && rises_but_for_idle_time(run, sum, gains, floor);
}

/* Returns how many survivors were born after the warm-up, and by the given time. */
static double survivors_by(const struct timeline *timeline, uint64_t time)
{
	uint64_t warm = timeline->begin + elapsed(timeline->begin, time) / 4;
	double sum = 0;

	for (size_t i = 0; i < timeline->count && timeline->periods[i].to <= time; i++) {
		if (timeline->periods[i].to > warm)
			sum += (double)timeline->periods[i].tally.objects;
	}
	return sum;
}

/* Returns the latest birth time of old survivors, or 0 if the stack's objects die at every age. */
static uint64_t old_until(const struct summary *summary, const struct timeline *timeline)
{
	const struct history *history = summary->history;
	double deaths = 0;

	for (size_t i = 0; i < LIFETIME_CLASSES; i++)
		deaths += history->deaths[i];
	if (OLD_MAJORITY * deaths <= survivors_by(timeline, timeline->end))
		return timeline->end;
	for (size_t i = 0; i < LIFETIME_CLASSES; i++) {
		uint64_t age = UINT64_C(2) << (LIFETIME_SHIFT + i);
		/*
		 * A cache that lies idle evicts nothing, so long lifetimes run only while it is
		 * used.
		 */
		uint64_t until =
			elapsed(age, age >> history->shift ? summary->last_birth : timeline->end);

		if (age > (timeline->end - timeline->begin) / 2)
			break;
		deaths -= history->deaths[i];
		if (OLD_MAJORITY * deaths <= survivors_by(timeline, until))
			return until;
	}
	return 0;
}

static bool survivors_grow(const struct run_clock *run, struct stack_sum *sum,
			   const struct timeline *timeline)
{
	uint64_t until = old_until(sum->summary, timeline);
	struct timeline gains;

	gains.count = 0;
	gains.begin = timeline->begin;
	/* The young are left out, but not the time for which the stack has been silent. */
	gains.end = until + elapsed(MAX(until, sum->summary->last_birth), timeline->end);
	for (size_t i = 0; i < timeline->count && timeline->periods[i].to <= until; i++) {
		if (timeline->periods[i].tally.objects > 0)
			gains.periods[gains.count++] = timeline->periods[i];
	}
	return keeps_rising(run, sum, &gains, false);
}

/* The floor is built on peaks, which neither a realloc nor a fast sawtooth can make dip. */
static bool floor_grows(const struct run_clock *run, struct stack_sum *sum,
			const struct timeline *timeline)
{
	struct tally live = sum->summary->live;
	uint64_t warm = timeline->begin + (timeline->end - timeline->begin) / 4;
	int64_t floors[HISTORY_BUCKETS], level = level_of(live), lowest = level;
	double risen = 0;
	struct timeline gains;

	gains.count = 0;
	gains.begin = timeline->begin;
	gains.end = timeline->end;
	for (size_t i = timeline->count; i--;)
		floors[i] = lowest = MAX(MIN(lowest, timeline->periods[i].peak), 0);
	for (size_t i = 0; i < timeline->count; i++) {
		int64_t gain = floors[i] - (i ? floors[i - 1] : 0);
		struct period *period = &gains.periods[gains.count];

		if (!gain)
			continue;
		*period = timeline->periods[i];
		period->tally.bytes = live.bytes ? gain : 0;
		period->tally.objects =
			!live.bytes ?
				gain :
				to_count((double)gain / (double)level * ((double)live.objects - 1));
		risen += period->from >= warm ? (double)gain : 0;
		gains.count++;
	}
	return risen >= MIN_FLOOR_PART * (double)level && keeps_rising(run, sum, &gains, true);
}

static bool is_overdue_only_by_idle_time(const struct run_clock *run,
					 const struct resize_growth *block)
{
	uint64_t from = elapsed(block->span / 2, block->resized);

	return block->span >= MIN_EVIDENCE &&
	       run_work(run, from, block->resized) >= MIN_WORK_AROUND_BLOCK &&
	       run->horizon - run_idleness(run, from, block->resized, run->horizon).length <=
		       block->due;
}

static bool blocks_grow(const struct run_clock *run, const struct resized_blocks *resized,
			struct stack_sum *sum)
{
	bool is_open = true;
	uint64_t size = 0, span = 0, level = (uint64_t)sum->summary->live.bytes;
	double rate = 0;

	for (size_t i = 0; i < resized->count; i++) {
		const struct resize_growth *block = &resized->items[i];

		if (block->stack != sum->heaviest->stack->id || block->size > level)
			continue;
		if (run->horizon <= block->due && (double)block->span >= min_span(run))
			is_open = false;
		else if (run->horizon <= block->due || !is_overdue_only_by_idle_time(run, block))
			continue;
		size += block->size;
		rate += block->rate;
		span = MAX(span, block->span);
	}
	if (!size || (double)size < MIN_FLOOR_PART * (double)level)
		return false;
	sum->evidence.per_hour = (struct tally){ to_count(rate * (double)HOUR) };
	sum->evidence.span = sum->rate_span = span;
	sum->is_open = is_open;
	return true;
}

static void timeline_fill(struct timeline *timeline, const struct run_clock *run,
			  const struct summary *summary)
{
	const struct history *history = summary->history;
	uint64_t width = UINT64_C(1) << history->shift;

	timeline->count = 0;
	timeline->begin = history->base;
	timeline->end = MAX(run->horizon, MAX(summary->last_birth, history->base));
	for (uint64_t rest = history->used; rest; rest &= rest - 1) {
		const struct bucket *bucket = &history->buckets[timeline->count];
		uint64_t from = history->base + (uint64_t)__builtin_ctzll(rest) * width;

		if (from > summary->last_birth)
			break;
		timeline->periods[timeline->count++] = (struct period){
			from,
			from + MIN(width, summary->last_birth - from),
			bucket->survivors,
			bucket->peak,
		};
	}
}

/*
 * What a series of short processes each left at its exit piles up in the report, not in memory.
 * Either none of them lasted, or those that did held little of it.
 */
static bool only_left_at_exits(const struct stack_sum *sum)
{
	const struct history *history = sum->summary->history;
	int64_t half = level_of(sum->summary->live) / 2;

	return level_of(history->left) > half &&
	       (history->left_age < sum->evidence.span / 2 || history->most_running < half);
}

static void judge_stack(const struct run_clock *run, const struct resized_blocks *resized,
			struct stack_sum *sum)
{
	const struct summary *summary = sum->summary;
	uint64_t oldest = summary->last_birth;
	struct timeline timeline;

	sum->evidence.too_short = elapsed(run->growth->first_birth, run->end) < MIN_EVIDENCE;
	if (summary->deaths)
		sum->evidence.usual_lifetime =
			(uint64_t)MAX(to_count(summary->lifetimes / (double)summary->deaths), 1);
	if (level_of(summary->live) <= 0)
		return;
	if (summary->history) {
		timeline_fill(&timeline, run, summary);
		for (size_t i = timeline.count; i--;) {
			if (timeline.periods[i].tally.objects > 0)
				oldest = timeline.periods[i].from;
		}
		sum->growing =
			survivors_grow(run, sum, &timeline) || floor_grows(run, sum, &timeline);
	} else {
		oldest = summary->since;
	}
	sum->evidence.oldest_age = elapsed(oldest, run->now);
	sum->growing = (sum->growing && !only_left_at_exits(sum)) || blocks_grow(run, resized, sum);
	if (sum->growing &&
	    (sum->evidence.span < MIN_EVIDENCE || sum->rate_span < MIN_EVIDENCE / 4)) {
		sum->growing = false;
		sum->evidence.too_short = true;
	}
	if (sum->growing && sum->is_open) {
		sum->growing = false;
		sum->evidence.open = OPEN_IDLE;
	}
}

/* Frees that were lost look like growth, and that must not count against the certain objects. */
static bool shares_growth(const struct stack_sum *sum, const struct row *row)
{
	return sum->growing &&
	       (row->uncertainty != UNCERTAINTY_NONE || row->verdicts & VERDICT_UNREACHABLE ||
		!sum->summary->deaths || sum->uncertain_weight <= sum->weight / 2);
}

static void judge_row(const struct profile *profile, const struct stack_sum *sum, struct row *row)
{
	double part = sum->weight > 0 ?
			      (double)profile_weight(profile, row->live) / (double)sum->weight :
			      1;

	row->verdicts &= VERDICT_UNREACHABLE;
	row->evidence.usual_lifetime = sum->evidence.usual_lifetime;
	row->evidence.oldest_age = sum->evidence.oldest_age;
	if (shares_growth(sum, row)) {
		row->verdicts |= VERDICT_GROWING;
		row->evidence.span = sum->evidence.span;
		row->evidence.per_hour.bytes =
			to_count(part * (double)sum->evidence.per_hour.bytes);
		row->evidence.per_hour.objects =
			to_count(part * (double)sum->evidence.per_hour.objects);
	} else if (!row->verdicts) {
		row->verdicts = VERDICT_RETAINED;
		row->evidence.too_short = sum->evidence.too_short;
		row->evidence.open = sum->evidence.open;
	}
}

/* Ties are never broken by id, since a replay may give ids out in another order. */
static bool ranks_higher(const struct stack_sum *a, const struct stack_sum *b)
{
	if (a->growing != b->growing)
		return a->growing;
	return a->weight != b->weight ? a->weight > b->weight :
					a->summary->last_birth < b->summary->last_birth;
}

static int fill_series(const struct run_clock *run, struct profile *profile,
		       const struct stack_sum *sums, size_t sum_count)
{
	uint64_t length = elapsed(run->growth->started, profile->time);
	const struct stack_sum *top[SERIES_STACKS + 1];
	size_t count = 0;

	for (size_t i = 0; i < sum_count; i++) {
		size_t rank = count;

		for (; rank && ranks_higher(&sums[i], top[rank - 1]); rank--)
			top[rank] = top[rank - 1];
		top[rank] = &sums[i];
		count = MIN(count + 1, SERIES_STACKS);
	}
	if (!count || length < SERIES_LENGTH)
		return 0;
	profile->series_length = SERIES_LENGTH;
	profile->series_step = length / SERIES_LENGTH;
	for (size_t i = 0; i < count; i++) {
		int64_t *series = arena_alloc(profile->arena, SERIES_LENGTH, sizeof(*series));

		if (!series)
			return -ENOMEM;
		for (size_t j = 0; j + 1 < SERIES_LENGTH; j++)
			series[j] =
				summary_level_at(top[i]->summary, (j + 1) * profile->series_step);
		series[SERIES_LENGTH - 1] = top[i]->weight;
		top[i]->heaviest->series = series;
	}
	return 0;
}

static void sum_add_row(struct stack_sum *sum, const struct profile *profile, struct row *row)
{
	uint64_t weight = (uint64_t)profile_weight(profile, row->live);

	sum->weight = (int64_t)((uint64_t)sum->weight + weight);
	if (row->uncertainty != UNCERTAINTY_NONE)
		sum->uncertain_weight = (int64_t)((uint64_t)sum->uncertain_weight + weight);
	if (!sum->heaviest || (int64_t)weight > profile_weight(profile, sum->heaviest->live))
		sum->heaviest = row;
}

static int judge_all(const struct run_clock *run, struct profile *profile, struct stack_sum *sums,
		     struct stack_sum **by_stack)
{
	static const struct summary unknown;
	const struct growth *growth = run->growth;
	struct resized_blocks resized;
	size_t count = 0;

	resized.count = resizes_growing(&growth->resizes, resized.items);
	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		size_t id = MIN(row->stack->id, growth->capacity);

		if (tally_empty(row->live))
			continue;
		if (!by_stack[id]) {
			by_stack[id] = &sums[count++];
			by_stack[id]->summary =
				id < growth->capacity ? &growth->summaries[id] : &unknown;
		}
		sum_add_row(by_stack[id], profile, row);
	}
	for (size_t i = 0; i < count; i++)
		judge_stack(run, &resized, &sums[i]);
	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		const struct stack_sum *sum = by_stack[MIN(row->stack->id, growth->capacity)];

		if (sum && !tally_empty(row->live))
			judge_row(profile, sum, row);
	}
	return fill_series(run, profile, sums, count);
}

int growth_judge(const struct growth *growth, struct profile *profile)
{
	struct stack_sum *sums, **by_stack;
	struct run_clock *run;
	int err;

	if (!profile->row_count)
		return 0;
	sums = calloc(profile->row_count, sizeof(*sums));
	by_stack = calloc(growth->capacity + 1, sizeof(*by_stack));
	run = run_clock_new(growth, profile->time);
	err = run && sums && by_stack ? judge_all(run, profile, sums, by_stack) : -ENOMEM;
	free(run);
	free(sums);
	free(by_stack);
	return err;
}
