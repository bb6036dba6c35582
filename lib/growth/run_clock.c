/* How busy the target has been: the clocks by which growth is judged. */
#include <stdlib.h>

#include "growth_internal.h"
#include "util/base.h"

/* A program that exits by itself chose its silence, so less of that is ignored than GRACE. */
#define EXIT_GRACE (500 * MILLISECOND)

/* A piece of a pause is wholly busy at this part of the earlier rate of events, or at BUSY_RATE. */
#define BUSY_PART 0.1
#define BUSY_RATE (10000.0 / SECOND)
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

/* How much of its cell has gone by at a time. */
static double part_of_cell(const struct run_clock *run, uint64_t time)
{
	uint64_t width = UINT64_C(1) << run->growth->shift;

	return (double)(time % width) / (double)width;
}

double run_busy_place(const struct run_clock *run, uint64_t time)
{
	uint64_t cell = time >> run->growth->shift;
	const uint16_t *before = run->busy_before;

	if (cell >= ACTIVITY_CELLS)
		return before[ACTIVITY_CELLS];
	return before[cell] + (before[cell + 1] - before[cell]) * part_of_cell(run, time);
}

static double work_before(const struct run_clock *run, uint64_t time)
{
	uint64_t cell = time >> run->growth->shift;

	if (cell >= ACTIVITY_CELLS)
		return (double)run->work_before[ACTIVITY_CELLS];
	return (double)run->work_before[cell] +
	       (double)run->growth->work[cell] * part_of_cell(run, time);
}

double run_work(const struct run_clock *run, uint64_t from, uint64_t to)
{
	return work_before(run, to) - work_before(run, from);
}

/* The pause is taken in pieces, so that one burst, as of the frees at an exit, counts for little.
 */
struct idleness run_idleness(const struct run_clock *run, uint64_t from, uint64_t to,
			     uint64_t until)
{
	double span = (double)elapsed(from, to), work = run_work(run, from, to);
	double pause = (double)elapsed(to, until), idle = 0, noisy = 0, busy_work;
	uint64_t pieces, piece;

	if (span <= 0 || work <= 0 || pause <= 0)
		return (struct idleness){ 0 };
	pieces = (uint64_t)MIN(pause / span * MIN(PIECES_OF_WORK, work / EVENTS_IN_PIECE),
			       MAX_PIECES);
	piece = pieces ? (until - to) / pieces : 0;
	busy_work = MIN(BUSY_PART * work / span, BUSY_RATE) * (double)piece;
	for (uint64_t i = 0; piece && i < pieces; i++) {
		double done = run_work(run, to + i * piece, to + (i + 1) * piece);
		double idle_part = MAX(1 - done / busy_work, 0);

		idle += idle_part;
		noisy += done > 0 ? idle_part : 0;
	}
	return (struct idleness){ (uint64_t)(idle * (double)piece), noisy <= SILENT_PART * idle };
}
