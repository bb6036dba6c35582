/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Stops processes with ptrace, and lets them go on as if nothing had happened. However we end, the
 * kernel resumes them, and no signal is lost. A process that was stopped before stays stopped. A
 * SIGSTOP to us holds none for long.
 *
 * All calls must come from one thread, since ptrace belongs to it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "error.h"

struct freezer;

/* `child` is the launched command, whose exit status is left for the run loop; or 0. */
struct freezer *freezer_new(pid_t child);
/* Detaches from every thread. */
void freezer_free(struct freezer *freezer);

/* This says how long to wait for a moment at which a process can be stopped unnoticed, and how. */
struct freeze_patience {
	uint64_t time;
	/*
	 * If this is set, it passes the time until the deadline in place of a sleep. Its failure
	 * ends the wait.
	 */
	int (*idle)(void *context, uint64_t deadline);
	void *context;
	/* Unless this is 0, a slow thread holds up those that have stopped for no longer than this.
	 */
	uint64_t max_stop_time;
	/* No call is mended by a write into the process's memory, if a wait can avoid that. */
	bool forbids_writes;
};

/*
 * Stops every thread. Fails with -ESRCH if the process is gone, and else says `why`, as in "cannot
 * trace process 7: ...". Call freezer_thaw() whatever the result.
 */
int freezer_freeze(struct freezer *freezer, pid_t pid, const struct freeze_patience *patience,
		   struct error *why);
/* Returns when the latest freezer_freeze() began to stop threads, which is after its wait. */
uint64_t freezer_pause_start(const struct freezer *freezer);
void freezer_thaw(struct freezer *freezer, pid_t pid);

/* A visitor returns 0 to go on; anything else ends the walk, and is its result. */
int freezer_visit_threads(const struct freezer *freezer, pid_t pid,
			  int (*visit)(void *context, pid_t tid), void *context);

/* Seizes one thread that is about to call exec. freezer_freeze_after_exec() must come next. */
int freezer_follow_exec(struct freezer *freezer, pid_t pid, pid_t tid);
/*
 * Holds the new program before its first instruction. Fails with -ECANCELED once `has_failed` says
 * that there will be none. Call freezer_thaw() whatever the result.
 */
int freezer_freeze_after_exec(struct freezer *freezer, pid_t pid,
			      bool (*has_failed)(const void *context), const void *context);

/*
 * Passes on the signals of a followed thread that has yet to make its exec, and leaves the stop at
 * that exec alone. It does nothing if no freezer has the thread.
 */
void freezer_pass_signals(pid_t tid);

/* Follows a process with one thread, and all its descendants, to hold each of them at its exit. */
int freezer_follow(struct freezer *freezer, pid_t pid);
/* Follows the threads of a process that has begun to exit, and stops none until it has ended. */
int freezer_follow_exit(struct freezer *freezer, pid_t pid);
/* Finds a followed process that is held at its exit, until freezer_resume_exit(). */
bool freezer_find_exiting(struct freezer *freezer, pid_t *pid, pid_t *tid);
void freezer_resume_exit(struct freezer *freezer, pid_t pid);

/* Passes on signals, and resumes threads that have stopped late. Call it after each SIGCHLD. */
int freezer_serve(struct freezer *freezer);
