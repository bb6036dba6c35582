/*
 * From histories to verdicts. A stack is growing if either of two things keeps rising:
 *
 * - its old survivors, those that have outlived nearly all that it ever freed. They show one
 *   leaked object among a million short-lived ones;
 * - its floor, the level below which it has not fallen since. That shows a collection that
 *   grows while its members are replaced, and a block that is reallocated ever larger.
 *
 * Each is tried by the clock, and then by busy time, which stands still while the target does.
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
/* Anything shorter may be one loop that fills a table, so only other work meanwhile can tell. */
#define SHORT_SPAN (100 * MILLISECOND)
#define MIN_BUSY_CELLS 6
/* Any start-up has stacks that allocate four or five times, so a few steps must take longer. */
#define STEPS_SPAN (500 * MILLISECOND)

/* Survivors are old at an age where they outnumber, by this, those freed at even half of it. */
#define OLD_MAJORITY 4
/* A rising floor must make up this part of the level, or it may be the drift of a steady one. */
#define MIN_FLOOR_PART 0.4

#define SERIES_LENGTH 64
#define SERIES_STACKS 32

_Static_assert(HISTORY_BUCKETS <= TREND_MAX_GAINS, "every bucket may be a gain");

struct court {
	const struct growth *growth;
	uint64_t now;
	uint64_t horizon; /* now, less a silence at the end of up to GRACE */
	uint16_t busy_before[ACTIVITY_CELLS + 1]; /* cells with both a birth and a death */
};

/* A stack's buckets with their times; or those of them that gained, and what they gained. */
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
struct party {
	int64_t weight, doubtful_weight;
	struct row *heaviest;
	const struct summary *summary;
	struct evidence evidence;
	bool growing;
};

static double busy_place(const struct court *court, uint64_t time)
{
	uint8_t shift = court->growth->shift;
	uint64_t cell = time >> shift;
	const uint16_t *before = court->busy_before;

	if (cell >= ACTIVITY_CELLS)
		return before[ACTIVITY_CELLS];
	return before[cell] + (before[cell + 1] - before[cell]) * (double)(time - (cell << shift)) /
				      (double)(UINT64_C(1) << shift);
}

static double place(const struct court *court, bool busy, uint64_t time)
{
	return busy ? busy_place(court, time) : (double)time;
}

static void trend_fill(struct trend *trend, const struct court *court, const struct timeline *gains,
		       bool busy, bool by_objects)
{
	double part = MIN_PART_OF_RUN * place(court, busy, court->horizon);

	trend->count = gains->count;
	trend->begin = place(court, busy, gains->begin);
	trend->end = place(court, busy, gains->end);
	trend->min_span = busy ? MAX(part, MIN_BUSY_CELLS) :
				 MAX(MIN(part, (double)LONG_SPAN), (double)SHORT_SPAN);
	for (size_t i = 0; i < gains->count; i++) {
		const struct period *period = &gains->periods[i];

		trend->gains[i] = (struct gain){
			place(court, busy, period->from),
			place(court, busy, period->to),
			(double)(by_objects ? period->tally.objects : level_of(period->tally)),
		};
	}
}

static int64_t to_count(double value)
{
	return value < 0x1p62 ? (int64_t)(MAX(value, 0) + 0.5) : INT64_C(1) << 62;
}

/* The rate is what came after the first gain, over the time from that gain to the last. */
static void take_rate(struct party *party, const struct timeline *gains, const struct rise *rise)
{
	/* What a busy stack held when it stopped has not leaked. */
	size_t count = gains->count - (rise->ends_in_outlier && party->summary->deaths);
	const struct period *first = &gains->periods[rise->first];
	double hours = (double)MAX(gains->periods[count - 1].to - first->to, 1) / (double)HOUR;
	struct tally sum = { 0 };

	for (size_t i = rise->first + 1; i < count; i++)
		tally_add(&sum, gains->periods[i].tally);
	party->evidence.per_hour.bytes = to_count((double)sum.bytes / hours);
	party->evidence.per_hour.objects = to_count((double)sum.objects / hours);
	party->evidence.span =
		elapsed(gains->periods[rise->onset].from, party->summary->last_birth);
}

static bool keeps_rising(const struct court *court, struct party *party,
			 const struct timeline *gains, bool floor)
{
	bool recent =
		gains->count && elapsed(gains->periods[gains->count - 1].to, court->now) <= GRACE;
	bool by_steps = !floor && elapsed(gains->begin, party->summary->last_birth) >= STEPS_SPAN;
	struct trend trend;
	struct rise rise;

	for (int busy = 0; busy <= recent; busy++) {
		trend_fill(&trend, court, gains, busy, !floor);
		if (trend_is_steady(&trend, &rise) ? !floor || trend_is_even(&trend) :
						     by_steps && trend_is_stepwise(&trend, &rise)) {
			take_rate(party, gains, &rise);
			return true;
		}
	}
	return false;
}

/* What was born after the warm-up, and by the given time. */
static double survivors_by(const struct timeline *life, uint64_t time)
{
	uint64_t warm = life->begin + elapsed(life->begin, time) / 4;
	double sum = 0;

	for (size_t i = 0; i < life->count && life->periods[i].to <= time; i++) {
		if (life->periods[i].to > warm)
			sum += (double)life->periods[i].tally.objects;
	}
	return sum;
}

/* The latest birth time of old survivors; 0 if the stack's objects die at every age it has. */
static uint64_t old_until(const struct summary *summary, const struct timeline *life)
{
	const struct history *history = summary->history;
	double deaths = 0;

	for (size_t i = 0; i < LIFETIME_CLASSES; i++)
		deaths += history->deaths[i];
	if (OLD_MAJORITY * deaths <= survivors_by(life, life->end))
		return life->end;
	for (size_t i = 0; i < LIFETIME_CLASSES; i++) {
		uint64_t age = UINT64_C(2) << (LIFETIME_SHIFT + i);
		/* A cache that lies idle evicts nothing, so long lifetimes run only while it is
		 * used. */
		uint64_t until =
			elapsed(age, age >> history->shift ? summary->last_birth : life->end);

		if (age > (life->end - life->begin) / 2)
			break;
		deaths -= history->deaths[i];
		if (OLD_MAJORITY * deaths <= survivors_by(life, until))
			return until;
	}
	return 0;
}

static bool survivors_grow(const struct court *court, struct party *party,
			   const struct timeline *life)
{
	uint64_t until = old_until(party->summary, life);
	struct timeline gains;

	gains.count = 0;
	gains.begin = life->begin;
	/* The young are left out, but not the time for which the stack has been silent. */
	gains.end = until + elapsed(MAX(until, party->summary->last_birth), life->end);
	for (size_t i = 0; i < life->count && life->periods[i].to <= until; i++) {
		if (life->periods[i].tally.objects > 0)
			gains.periods[gains.count++] = life->periods[i];
	}
	return keeps_rising(court, party, &gains, false);
}

/* Built on peaks, which neither a realloc nor a fast sawtooth can make dip. */
static bool floor_grows(const struct court *court, struct party *party, const struct timeline *life)
{
	struct tally live = party->summary->live;
	uint64_t warm = life->begin + (life->end - life->begin) / 4;
	int64_t floors[HISTORY_BUCKETS], level = level_of(live), lowest = level;
	double risen = 0;
	struct timeline gains;

	gains.count = 0;
	gains.begin = life->begin;
	gains.end = life->end;
	for (size_t i = life->count; i--;)
		floors[i] = lowest = MAX(MIN(lowest, life->periods[i].peak), 0);
	for (size_t i = 0; i < life->count; i++) {
		int64_t gain = floors[i] - (i ? floors[i - 1] : 0);
		struct period *period = &gains.periods[gains.count];

		if (!gain)
			continue;
		*period = life->periods[i];
		period->tally.bytes = live.bytes ? gain : 0;
		period->tally.objects =
			!live.bytes ?
				gain :
				to_count((double)gain / (double)level * ((double)live.objects - 1));
		risen += period->from >= warm ? (double)gain : 0;
		gains.count++;
	}
	return risen >= MIN_FLOOR_PART * (double)level && keeps_rising(court, party, &gains, true);
}

static void timeline_fill(struct timeline *life, const struct court *court,
			  const struct summary *summary)
{
	const struct history *history = summary->history;
	uint64_t width = UINT64_C(1) << history->shift;

	life->count = 0;
	life->begin = history->base;
	life->end = MAX(court->horizon, MAX(summary->last_birth, history->base));
	for (uint64_t rest = history->used; rest; rest &= rest - 1) {
		const struct bucket *bucket = &history->buckets[life->count];
		uint64_t from = history->base + (uint64_t)__builtin_ctzll(rest) * width;

		if (from > summary->last_birth)
			break;
		life->periods[life->count++] = (struct period){
			from,
			from + MIN(width, summary->last_birth - from),
			bucket->survivors,
			bucket->peak,
		};
	}
}

/* What a series of short processes each left at its exit piles up in the report, not in memory. */
static bool only_piles_up(const struct party *party)
{
	const struct history *history = party->summary->history;

	return level_of(history->left) > level_of(party->summary->live) / 2 &&
	       history->left_age < party->evidence.span / 2;
}

static void judge_stack(const struct court *court, struct party *party)
{
	const struct summary *summary = party->summary;
	uint64_t oldest = summary->last_birth;
	struct timeline life;

	if (summary->deaths)
		party->evidence.usual_lifetime =
			(uint64_t)MAX(to_count(summary->lifetimes / (double)summary->deaths), 1);
	if (level_of(summary->live) <= 0)
		return;
	if (summary->history) {
		timeline_fill(&life, court, summary);
		for (size_t i = life.count; i--;) {
			if (life.periods[i].tally.objects > 0)
				oldest = life.periods[i].from;
		}
		party->growing =
			survivors_grow(court, party, &life) || floor_grows(court, party, &life);
		party->growing &= !only_piles_up(party);
	} else {
		oldest = summary->since;
	}
	party->evidence.oldest_age = elapsed(oldest, court->now);
}

/* Frees that were lost look like growth, and that must not convict the stack's certain objects. */
static bool shares_growth(const struct party *party, const struct row *row)
{
	return party->growing &&
	       (row->uncertainty != UNCERTAINTY_NONE || row->verdicts & VERDICT_UNREACHABLE ||
		!party->summary->deaths || party->doubtful_weight <= party->weight / 2);
}

static void judge_row(const struct profile *profile, const struct party *party, struct row *row)
{
	double part = party->weight > 0 ?
			      (double)profile_weight(profile, row->live) / (double)party->weight :
			      1;

	row->verdicts &= VERDICT_UNREACHABLE;
	row->evidence.usual_lifetime = party->evidence.usual_lifetime;
	row->evidence.oldest_age = party->evidence.oldest_age;
	if (shares_growth(party, row)) {
		row->verdicts |= VERDICT_GROWING;
		row->evidence.span = party->evidence.span;
		row->evidence.per_hour.bytes =
			to_count(part * (double)party->evidence.per_hour.bytes);
		row->evidence.per_hour.objects =
			to_count(part * (double)party->evidence.per_hour.objects);
	} else if (!row->verdicts) {
		row->verdicts = VERDICT_RETAINED;
	}
}

static int64_t level_at(const struct summary *summary, uint64_t time)
{
	const struct history *history = summary->history;
	uint64_t index;

	if (time < (history ? history->base : summary->since))
		return 0;
	index = history ? (time - history->base) >> history->shift : 0;
	if (!history || index >= history->last)
		return level_of(summary->live);
	return history->buckets[__builtin_popcountll(history->used << (63 - index)) - 1].close;
}

/* Never by id, which a replay may give out in another order. */
static bool outranks(const struct party *a, const struct party *b)
{
	if (a->growing != b->growing)
		return a->growing;
	return a->weight != b->weight ? a->weight > b->weight :
					a->summary->last_birth < b->summary->last_birth;
}

static int draw_series(const struct court *court, struct profile *profile,
		       const struct party *parties, size_t party_count)
{
	uint64_t length = elapsed(court->growth->started, profile->time);
	const struct party *top[SERIES_STACKS + 1];
	size_t count = 0;

	for (size_t i = 0; i < party_count; i++) {
		size_t rank = count;

		for (; rank && outranks(&parties[i], top[rank - 1]); rank--)
			top[rank] = top[rank - 1];
		top[rank] = &parties[i];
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
			series[j] = level_at(top[i]->summary, (j + 1) * profile->series_step);
		series[SERIES_LENGTH - 1] = top[i]->weight;
		top[i]->heaviest->series = series;
	}
	return 0;
}

static void court_open(struct court *court, const struct growth *growth, uint64_t time)
{
	court->growth = growth;
	court->now = MAX(elapsed(growth->started, time), growth->last_birth);
	court->horizon = MAX(growth->last_birth, elapsed(GRACE, court->now));
	court->busy_before[0] = 0;
	for (size_t i = 0; i < ACTIVITY_CELLS; i++)
		court->busy_before[i + 1] = court->busy_before[i] +
					    (growth->cells[i] == (ACTIVITY_BIRTH | ACTIVITY_DEATH));
}

static void party_join(struct party *party, const struct profile *profile, struct row *row)
{
	uint64_t weight = (uint64_t)profile_weight(profile, row->live);

	party->weight = (int64_t)((uint64_t)party->weight + weight);
	if (row->uncertainty != UNCERTAINTY_NONE)
		party->doubtful_weight = (int64_t)((uint64_t)party->doubtful_weight + weight);
	if (!party->heaviest || (int64_t)weight > profile_weight(profile, party->heaviest->live))
		party->heaviest = row;
}

static int judge_all(const struct growth *growth, struct profile *profile, struct party *parties,
		     struct party **by_stack)
{
	static const struct summary unknown;
	struct court court;
	size_t count = 0;

	court_open(&court, growth, profile->time);
	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		size_t id = MIN(row->stack->id, growth->capacity);

		if (tally_empty(row->live))
			continue;
		if (!by_stack[id]) {
			by_stack[id] = &parties[count++];
			by_stack[id]->summary =
				id < growth->capacity ? &growth->summaries[id] : &unknown;
			judge_stack(&court, by_stack[id]);
		}
		party_join(by_stack[id], profile, row);
	}
	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		const struct party *party = by_stack[MIN(row->stack->id, growth->capacity)];

		if (party && !tally_empty(row->live))
			judge_row(profile, party, row);
	}
	return draw_series(&court, profile, parties, count);
}

int growth_judge(const struct growth *growth, struct profile *profile)
{
	struct party *parties, **by_stack;
	int err;

	if (!profile->row_count)
		return 0;
	parties = calloc(profile->row_count, sizeof(*parties));
	by_stack = calloc(growth->capacity + 1, sizeof(*by_stack));
	err = parties && by_stack ? judge_all(growth, profile, parties, by_stack) : -ENOMEM;
	free(parties);
	free(by_stack);
	return err;
}
