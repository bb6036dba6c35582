// SPDX-License-Identifier: GPL-2.0
/* Stops every thread of a process, at a moment that it will not notice or after its exec. */
#include <pthread.h>
#include <semaphore.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "proc/proc.h"
#include "tracees.h"
#include "util/base.h"

#define SURVEY_PERIOD (10 * MILLISECOND)
#define EXEC_TIMEOUT (10 * SECOND)
#define SEIZE_TRIES 3
#define REAPING_PERIOD (50 * MILLISECOND)

/*
 * An exec kills the other threads, and waits for their tracer to reap them, with a lock that
 * PTRACE_SEIZE needs. So while we seize, another thread of ours does the reaping.
 */
struct reaper {
	pid_t pid;
	pthread_t thread;
	sem_t done;
};

static int reap(void *context, pid_t tid)
{
	if (tid != *(pid_t *)context && tracee_has_died(tid))
		tracee_consume(tid, WEXITED);
	return 0;
}

static void *run_reaper(void *context)
{
	struct reaper *reaper = context;

	for (;;) {
		struct timespec until = clock_timespec(clock_read(CLOCK_REALTIME) + REAPING_PERIOD);

		if (!sem_timedwait(&reaper->done, &until))
			return NULL;
		threads_visit(reaper->pid, reap, &reaper->pid);
	}
}

struct thread_sweep {
	struct freezer *freezer;
	bool may_seize;
	size_t stopped, deferred;
};

/* A refusal may come from a leader that is dying, and whose number an exec is about to take. */
static int interrupt(pid_t tid)
{
	for (int tries = 1;; tries++) {
		/* The thread may be ours already, as is the new thread of a followed process. */
		if (!tracee_request(PTRACE_INTERRUPT, tid, 0))
			return 0;
		if (!tracee_request(PTRACE_SEIZE, tid, 0)) {
			tracee_request(PTRACE_INTERRUPT, tid, 0);
			return 0;
		}
		if (tries == SEIZE_TRIES)
			return error_from_errno();
	}
}

static int stop_thread(void *context, pid_t tid)
{
	struct thread_sweep *sweep = context;
	struct freezer *freezer = sweep->freezer;
	struct tracee *thread = hashmap_get(&freezer->by_tid, (uint64_t)tid);
	int err;

	if (thread && (thread->state != STATE_RUNNING || thread_is_ending(tid)))
		return 0;
	if (!sweep->may_seize && tracee_request(PTRACE_INTERRUPT, tid, 0)) {
		sweep->deferred += !thread_is_ending(tid);
		return 0;
	}
	err = interrupt(tid);
	if (err)
		return thread_is_ending(tid) ? 0 : err;
	sweep->stopped++;
	return thread || tracee_add(freezer, freezer->freezing, tid) ? 0 : -ENOMEM;
}

/*
 * Threads may make more until the last of them has stopped. An exec in a followed process waits for
 * stops that no reaper can answer, so its untraced threads, io_uring's workers, are seized last.
 */
static int stop_threads(struct freezer *freezer, pid_t pid, uint64_t timeout)
{
	uint64_t deadline = clock_now() + timeout;
	struct thread_sweep sweep = { 0 };
	int err;

	do {
		sweep = (struct thread_sweep){ freezer,
					       !tracees_are_followed(freezer, pid) ||
						       (sweep.deferred && !sweep.stopped) };
		err = threads_visit(pid, stop_thread, &sweep);
		if (!err)
			err = tracees_await_stops(freezer, pid, deadline);
	} while (!err && (sweep.stopped || sweep.deferred));
	return err;
}

/* A Ctrl-Z that stopped us now would keep the process waiting. */
static void begin_freeze(struct freezer *freezer, pid_t pid)
{
	sigset_t stop_signals;

	sigemptyset(&stop_signals);
	sigaddset(&stop_signals, SIGTSTP);
	sigaddset(&stop_signals, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &stop_signals, &freezer->saved_signals);
	freezer->freezing = pid;
	freezer->pause_start = clock_now();
}

static int try_freeze(struct freezer *freezer, pid_t pid, uint64_t timeout)
{
	struct reaper reaper = { pid };
	int err = tracees_arm_watchdog(freezer);

	begin_freeze(freezer, pid);
	sem_init(&reaper.done, 0, 0);
	if (!err)
		err = -pthread_create(&reaper.thread, NULL, run_reaper, &reaper);
	if (err)
		return err;
	err = stop_threads(freezer, pid, timeout);
	sem_post(&reaper.done);
	pthread_join(reaper.thread, NULL);
	return err || tracees_are_held(freezer, pid) ? err : -ESRCH;
}

/*
 * A thread that would not stop is still to be interrupted. The others are left alone until it has
 * been.
 */
static int freeze_if_unnoticed(struct freezer *freezer, pid_t pid, uint64_t timeout,
			       bool was_held_up, struct error *why)
{
	int err = freezer_serve(freezer);

	if (!err && was_held_up && tracees_wait_for_device(freezer, pid))
		return -ETIMEDOUT;
	if (!err)
		err = blocked_calls_survey(&freezer->calls, pid, why);
	if (!err)
		err = try_freeze(freezer, pid, timeout);
	if (err == -ETIMEDOUT)
		freezer_thaw(freezer, pid);
	return err;
}

int freezer_freeze(struct freezer *freezer, pid_t pid, const struct freeze_patience *patience,
		   struct error *why)
{
	uint64_t deadline = clock_now() + patience->time;
	struct error reason;
	uint64_t timeout = MIN(patience->max_stop_time ?: STOP_TIMEOUT, STOP_TIMEOUT);
	int err;

	freezer->calls.forbids_writes = patience->forbids_writes;
	err = freeze_if_unnoticed(freezer, pid, timeout, false, &reason);
	while ((err == -EBUSY || err == -ETIMEDOUT) && clock_now() < deadline) {
		int failure = 0;

		if (patience->idle)
			failure = patience->idle(patience->context, clock_now() + SURVEY_PERIOD);
		else
			clock_sleep(SURVEY_PERIOD);
		if (failure)
			return failure;
		err = freeze_if_unnoticed(freezer, pid, timeout, err == -ETIMEDOUT, &reason);
	}
	if (err == -EBUSY)
		return error_set(why, err, "%s", reason.text);
	if (!err || err == -ESRCH || err == -ENOMEM)
		return err;
	return thread_explain_refusal(pid, err, why);
}

uint64_t freezer_pause_start(const struct freezer *freezer)
{
	return freezer->pause_start;
}

int freezer_follow_exec(struct freezer *freezer, pid_t pid, pid_t tid)
{
	if (tracees_arm_watchdog(freezer) || tracee_request(PTRACE_SEIZE, tid, PTRACE_O_TRACEEXEC))
		return error_from_errno();
	freezer->awaits_exec = true;
	return tracee_add(freezer, pid, tid) ? 0 : -ENOMEM;
}

int freezer_freeze_after_exec(struct freezer *freezer, pid_t pid,
			      bool (*has_failed)(const void *context), const void *context)
{
	uint64_t deadline = clock_now() + EXEC_TIMEOUT;
	int err;

	begin_freeze(freezer, pid);
	for (uint64_t sleep = MIN_SLEEP;; sleep = MIN(sleep + MIN_SLEEP, MAX_SLEEP)) {
		err = freezer_serve(freezer);
		if (err || !freezer->awaits_exec)
			break;
		if (has_failed(context))
			err = -ECANCELED;
		else if (!tracees_are_running(freezer, pid, false) || clock_now() > deadline)
			err = -ETIMEDOUT;
		if (err)
			break;
		clock_sleep(sleep);
	}
	freezer->awaits_exec = false;
	if (err) {
		tracees_unblock_exec(freezer, pid);
		tracees_await_stops(freezer, pid, clock_now() + STOP_TIMEOUT);
		return err;
	}
	err = tracees_await_stops(freezer, pid, clock_now() + STOP_TIMEOUT);
	return err || tracees_are_held(freezer, pid) ? err : -ESRCH;
}

void freezer_thaw(struct freezer *freezer, pid_t pid)
{
	if (!freezer->freezing)
		return;
	freezer->freezing = 0;
	tracees_resume(freezer, pid, false);
	pthread_sigmask(SIG_SETMASK, &freezer->saved_signals, NULL);
	tracees_review_watchdog(freezer);
}
