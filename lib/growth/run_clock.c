// SPDX-License-Identifier: GPL-2.0
/* How busy the target has been: the clocks by which growth is judged. */
#include <stdlib.h>

#include "growth_internal.h"
#include "util/base.h"

/* A program that exits by itself chose its silence, so less of that is ignored than GRACE. */
#define EXIT_GRACE (500 * MILLISECOND)

/*
 * A piece of a pause is fully busy if it has this part of the earlier rate of events, or BUSY_RATE.
 */
#define BUSY_PART 0.1
#define BUSY_RATE (10000.0 / SECOND)
/* Events are a trickle below half of that, or at the rate of timers if that is far from similar. */
#define TRICKLE_PART 0.5
#define TIMER_RATE (50.0 / SECOND)
#define SIMILAR_PART 0.125
/* A piece is this part of the earlier work, but would hold some events at the earlier rate. */
#define PIECES_OF_WORK 16
#define EVENTS_IN_PIECE 4
#define MAX_PIECES 1024
/* A pause is silent if no more than this part of its idle pieces have any event. */
#define SILENT_PART 0.25

static bool all_have_exited(const struct growth *growth)
{
	int64_t live = 0;

	if (!growth->left_objects || growth->last_exit < growth->last_birth)
		return false;
	for (size_t i = 0; i < growth->capacity; i++)
		live += growth->summaries[i].live.objects;
	return live <= growth->left_objects;
}

struct run_clock *run_clock_new(const struct growth *growth, uint64_t time)
{
	struct run_clock *run = malloc(sizeof(*run));
	uint64_t ended = growth->stopped;

	if (!run)
		return NULL;
	if (!ended && all_have_exited(growth))
		ended = growth->last_exit;
	run->growth = growth;
	run->now = MAX(elapsed(growth->started, time), growth->last_birth);
	run->end = ended ?: run->now;
	run->grace = ended ? EXIT_GRACE : GRACE;
	run->horizon = MAX(growth->last_birth, elapsed(run->grace, run->end));
	run->busy_before[0] = 0;
	run->work_before[0] = 0;
	for (size_t i = 0; i < ACTIVITY_CELLS; i++) {
		run->busy_before[i + 1] = run->busy_before[i] +
					  (growth->cells[i] == (ACTIVITY_BIRTH | ACTIVITY_DEATH));
		run->work_before[i + 1] = run->work_before[i] + growth->work[i];
	}
	return run;
}

/* Reads a running total at any time, from its values before each cell. */
static double total_at(const struct run_clock *run, const uint64_t *before, uint64_t time)
{
	uint64_t width = UINT64_C(1) << run->growth->shift, cell = time >> run->growth->shift;
	double part = (double)(time % width) / (double)width;

	if (cell >= ACTIVITY_CELLS)
		return (double)before[ACTIVITY_CELLS];
	return (double)before[cell] + (double)(before[cell + 1] - before[cell]) * part;
}

double run_busy_place(const struct run_clock *run, uint64_t time)
{
	return total_at(run, run->busy_before, time);
}

double run_work(const struct run_clock *run, uint64_t from, uint64_t to)
{
	return total_at(run, run->work_before, to) - total_at(run, run->work_before, from);
}

/* A stretch of a pause that has had more events than a trickle would have brought. */
struct stretch {
	double surplus, most_surplus; /* counted in events */
	double busy; /* counted in pieces */
	double longest; /* the most busy pieces of any stretch so far */
};

static void stretch_extend(struct stretch *stretch, double surplus, double busy_part)
{
	stretch->surplus += surplus;
	stretch->busy += busy_part;
	if (stretch->surplus <= 0) {
		*stretch = (struct stretch){ .longest = stretch->longest };
	} else if (stretch->surplus > stretch->most_surplus) {
		stretch->most_surplus = stretch->surplus;
		stretch->longest = MAX(stretch->longest, stretch->busy);
	}
}

/*
 * The pause is taken in pieces, so that one burst, as of the frees at an exit, counts for little.
 * Only its longest stretch of work counts, so that the ticks of a timer never add up to one.
 */
struct idleness run_idleness(const struct run_clock *run, uint64_t from, uint64_t to,
			     uint64_t until)
{
	double span = (double)elapsed(from, to), work = run_work(run, from, to);
	double pause = (double)elapsed(to, until), noisy = 0, idle, rate, busy_rate, trickle;
	/* The events of the cell in which the work ended belong to that work. */
	uint64_t next_cell = ((to >> run->growth->shift) + 1) << run->growth->shift;
	struct stretch stretch = { 0 };
	uint64_t pieces, piece;

	if (span <= 0 || work <= 0 || pause <= 0)
		return (struct idleness){ 0 };
	pieces = (uint64_t)MIN(pause / span * MIN(PIECES_OF_WORK, work / EVENTS_IN_PIECE),
			       MAX_PIECES);
	piece = pieces ? (until - to) / pieces : 0;
	rate = work / span;
	busy_rate = MIN(BUSY_PART * rate, BUSY_RATE);
	trickle = MAX(TRICKLE_PART * busy_rate, MIN(SIMILAR_PART * rate, TIMER_RATE));
	for (uint64_t i = 0; piece && i < pieces; i++) {
		double done = run_work(run, MAX(to + i * piece, next_cell),
				       MAX(to + (i + 1) * piece, next_cell));
		double idle_part = MAX(1 - done / (busy_rate * (double)piece), 0);

		stretch_extend(&stretch, done - trickle * (double)piece, 1 - idle_part);
		noisy += done > 0 ? 1 : 0;
	}
	idle = (double)pieces - stretch.longest;
	return (struct idleness){ (uint64_t)(idle * (double)piece),
				  noisy - stretch.longest <= SILENT_PART * idle };
}
