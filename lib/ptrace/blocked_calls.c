// SPDX-License-Identifier: GPL-2.0
/* Looks at the threads of a process through /proc, before any of them is stopped. */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/known_files.h"
#include "call_notes.h"
#include "continuation.h"
#include "proc/maps_file.h"
#include "proc/proc.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"

/*
 * A timeout that we kept starting afresh would never run out. This many renewals are enough for two
 * scans.
 */
#define MAX_RENEWALS 4
/* It does not matter when a shorter wait has begun. */
#define SHORTEST_DATED_WAIT (5 * MILLISECOND)

struct call_survey {
	struct blocked_calls *calls;
	pid_t pid;
	struct error *why;
	/*
	 * For each CPU, this is the time by our clock at which its scheduler's clock showed 0. It
	 * is 0 until it is first needed.
	 */
	int64_t clock_starts[CPU_SETSIZE];
};

uint64_t thread_sleeps(pid_t tid)
{
	return thread_status(tid, "\nvoluntary_ctxt_switches:", 10);
}

static int note_place(void *context, const struct mapping *mapping, const char *access)
{
	struct code_places *places = context;
	const char *name = basename(mapping->path);

	if (!strcmp(name, "[vdso]")) {
		places->vdso_start = mapping->start;
		places->vdso_end = mapping->end;
	} else if (access[2] == 'x' && file_role_of(name) == FILE_LIBC &&
		   file_has_traits(name, FILE_HAS_MALLOC)) {
		places->libc_start = mapping->start;
		places->libc_end = mapping->end;
	}
	return 0;
}

const struct code_places *blocked_calls_places(struct blocked_calls *calls, pid_t pid, pid_t tid)
{
	if (calls->pid != pid) {
		calls->places = (struct code_places){ 0 };
		maps_file_visit(tid, note_place, &calls->places);
		calls->pid = pid;
	}
	return &calls->places;
}

/* Returns when the thread last ran, by the scheduler's clock of its CPU; or 0. */
static uint64_t last_run_time(pid_t tid)
{
	uint64_t milliseconds = 0, rest = 0;

	process_scanf(tid, "sched", "\nse.exec_start", " : %" SCNu64 ".%" SCNu64, &milliseconds,
		      &rest);
	return milliseconds * MILLISECOND + rest;
}

/* Each CPU's clock leaves out its own interrupts and stolen time, so it is read on that CPU. */
static uint64_t scheduler_time(size_t cpu)
{
	cpu_set_t usual, one;
	uint64_t time;

	if (sched_getaffinity(0, sizeof(usual), &usual) || !CPU_ISSET(cpu, &usual))
		return 0;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		return 0;
	time = last_run_time(gettid());
	sched_setaffinity(0, sizeof(usual), &usual);
	return time;
}

/*
 * Returns when the thread last ran, by our clock; or 0 if that is unknown. Its call began before
 * that.
 */
static uint64_t date_sleep(struct call_survey *survey, pid_t tid)
{
	uint64_t then = last_run_time(tid), cpu = thread_stat(tid, STAT_PROCESSOR), now;

	if (!then || cpu >= CPU_SETSIZE)
		return 0;
	if (!survey->clock_starts[cpu] && (now = scheduler_time(cpu)))
		survey->clock_starts[cpu] = (int64_t)(clock_now() - now);
	if (!survey->clock_starts[cpu])
		return 0;
	now = clock_now();
	return MIN(now, (uint64_t)survey->clock_starts[cpu] + then);
}

/* io_uring's own threads show a call, but no address. */
static bool read_call(pid_t tid, struct call_note *note)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/syscall", tid), *rest = text;
	uint64_t *arguments = note->call.arguments;

	note->pc = 0;
	if (text && *text >= '0' && *text <= '9') {
		note->call.number = strtol(rest, &rest, 10);
		for (size_t i = 0; i < CALL_ARGUMENT_COUNT; i++)
			arguments[i] = strtoull(rest, &rest, 16);
		sscanf(rest, "%*s %" SCNx64, &note->pc);
	}
	free(text);
	if (!note->pc)
		note->call.number = -1;
	return note->pc != 0;
}

static bool can_be_continued(struct call_survey *survey, pid_t tid, const struct call_kind *kind,
			     const struct system_call *call)
{
	const struct code_places *places = blocked_calls_places(survey->calls, survey->pid, tid);
	struct call_pieces pieces;

	if (survey->calls->forbids_writes || kind->shape == CALL_MOVES_BATCH ||
	    kind->shape == CALL_LINGERS || kind->shape == CALL_WAITS_TIMESPEC ||
	    !continuation_find_room(tid, places->vdso_start, places->vdso_end))
		return false;
	return (kind->shape != CALL_MOVES_PIECES && kind->shape != CALL_MOVES_MESSAGE) ||
	       call_read_pieces(tid, kind, call, &pieces);
}

static int judge_call(struct call_survey *survey, pid_t tid, struct call_note *note)
{
	const struct call_kind *kind = call_kind_of(note->call.number);
	uint64_t timeout;

	if (note->sleeps != note->sleeps_if_renewed)
		note->renewals = 0;
	if (note->renewals >= MAX_RENEWALS)
		return error_set(survey->why, -EBUSY,
				 "thread %d waits with a timeout that each stop starts afresh\n"
				 "  scan it less often than that timeout",
				 tid);
	if (!kind)
		return 0;
	if (kind->shape == CALL_HOLDS_PARENT)
		return error_set(survey->why, -EBUSY,
				 "thread %d waits in vfork(), and would keep the others stopped\n"
				 "  try again once its child has started its program",
				 tid);
	if (call_insists(tid, kind, &note->call) &&
	    !can_be_continued(survey, tid, kind, &note->call))
		return error_set(survey->why, -EBUSY,
				 "thread %d waits in %s(), which a stop would cut short", tid,
				 kind->name);
	if (call_blocks_on_file(kind) ||
	    (call_timeout(tid, kind, &note->call, &timeout) && timeout >= SHORTEST_DATED_WAIT)) {
		blocked_calls_places(survey->calls, survey->pid, tid);
		note->began = date_sleep(survey, tid);
	}
	return 0;
}

static bool is_stopped(pid_t tid)
{
	char state = thread_state(tid);

	return state == THREAD_STOPPED || state == THREAD_TRACED;
}

/* Most threads wait on a futex, which the kernel restarts, and they need no note. */
static int survey_thread(void *context, pid_t tid)
{
	struct call_survey *survey = context;
	struct hashmap *notes = &survey->calls->notes;
	struct call_note seen, *note;

	if (!read_call(tid, &seen) || seen.call.number == SYS_futex || is_stopped(tid)) {
		free(hashmap_take(notes, (uint64_t)tid));
		return 0;
	}
	note = hashmap_obtain(notes, (uint64_t)tid, sizeof(*note));
	if (!note)
		return -ENOMEM;
	/* If the thread goes on to another call after this, the count will show it. */
	note->sleeps = thread_sleeps(tid);
	note->began = 0;
	return read_call(tid, note) ? judge_call(survey, tid, note) : 0;
}

int blocked_calls_survey(struct blocked_calls *calls, pid_t pid, struct error *why)
{
	calls->pid = 0;
	return threads_visit(pid, survey_thread, &(struct call_survey){ calls, pid, why });
}

void blocked_calls_release(struct blocked_calls *calls)
{
	hashmap_clear(&calls->notes, free);
}
