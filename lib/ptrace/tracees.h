/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the files of the freezer share: the threads that are ours, and the steps that change them.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <signal.h>

#include "blocked_calls.h"
#include "freezer.h"
#include "thread_regs.h"
#include "util/clock.h"
#include "util/hashmap.h"
#include "watchdog.h"

/* A thread that waits for a CPU holds up the others no longer than this. */
#define STOP_TIMEOUT SECOND
#define MIN_SLEEP (20 * MICROSECOND)
#define MAX_SLEEP MILLISECOND

enum state {
	STATE_RUNNING,
	STATE_HELD,
	STATE_HELD_IN_GROUP_STOP,
	STATE_HELD_AT_EXIT,
};

struct tracee {
	LIST_ENTRY(tracee) link;
	pid_t pid, tid;
	enum state state;
};

struct freezer {
	LIST_HEAD(, tracee) threads;
	struct hashmap by_tid;
	pid_t child;
	pid_t freezing; /* the process that is being frozen; or 0 */
	bool following; /* we follow every process that we have seized, and its descendants */
	struct hashmap exiting; /* by pid: the processes that are followed only to their end */
	bool awaits_exec; /* an exec is due, so the one thread that we have seized is left to run */
	sigset_t saved_signals; /* our signal mask from before the freeze */
	uint64_t pause_start;
	struct blocked_calls calls;
	struct watchdog watchdog;
};

static inline int tracee_request(long request, pid_t tid, long data)
{
	return (int)thread_request(request, tid, 0, (uintptr_t)data);
}

bool tracees_are_followed(const struct freezer *freezer, pid_t pid);
/*
 * Disarms the watchdog once no thread is ours. A command that is followed for life has the run's
 * watchdog.
 */
void tracees_review_watchdog(struct freezer *freezer);
int tracees_arm_watchdog(struct freezer *freezer);
struct tracee *tracee_add(struct freezer *freezer, pid_t pid, pid_t tid);
/* Takes a stop or a death that we have so far only peeked at. */
void tracee_consume(pid_t tid, int what);
bool tracee_has_died(pid_t tid);
/* Resumes the threads that are held: those at their exit, or else all the others. */
void tracees_resume(struct freezer *freezer, pid_t pid, bool exiting);
int tracee_is_in_exec(void *context, pid_t tid);
/*
 * Lets an exec finish. It waits for the threads that it has killed, and takes over the id of the
 * first.
 */
void tracees_unblock_exec(struct freezer *freezer, pid_t pid);
/*
 * A leader that has ended before its threads never stops. That is slow to find out, so only a
 * `thorough` call leaves it out.
 */
bool tracees_are_running(const struct freezer *freezer, pid_t pid, bool thorough);
bool tracees_wait_for_device(const struct freezer *freezer, pid_t pid);
/* With no pid, waits for every process. */
int tracees_await_stops(struct freezer *freezer, pid_t pid, uint64_t deadline);
bool tracees_are_held(const struct freezer *freezer, pid_t pid);
