// SPDX-License-Identifier: GPL-2.0
/*
 * The ptrace state machine. Each stop of a thread is either kept, because its process is being
 * frozen or is about to end, or answered at once.
 *
 * Threads are seized and interrupted, never sent a signal. The stop for a signal is only peeked at:
 * one that we had waited for would die with us, while this one is delivered all the same.
 */
#include "tracees.h"

#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "proc/proc.h"
#include "util/base.h"

/* A thread that waits for a device holds up the others no longer than this. */
#define DEVICE_TIMEOUT (100 * MILLISECOND)
#define WATCHDOG_PERIOD (200 * MILLISECOND)

struct freezer *freezer_new(pid_t child)
{
	struct freezer *freezer = calloc(1, sizeof(*freezer));

	if (freezer)
		freezer->child = child;
	return freezer;
}

bool tracees_are_followed(const struct freezer *freezer, pid_t pid)
{
	return freezer->following || hashmap_get(&freezer->exiting, (uint64_t)pid);
}

void tracees_review_watchdog(struct freezer *freezer)
{
	if (!freezer->freezing && (freezer->following || LIST_EMPTY(&freezer->threads)))
		watchdog_disarm(&freezer->watchdog);
}

int tracees_arm_watchdog(struct freezer *freezer)
{
	return watchdog_arm(&freezer->watchdog, WATCHDOG_PERIOD);
}

struct tracee *tracee_add(struct freezer *freezer, pid_t pid, pid_t tid)
{
	struct tracee *thread = calloc(1, sizeof(*thread));

	if (!thread || hashmap_put(&freezer->by_tid, (uint64_t)tid, thread)) {
		free(thread);
		return NULL;
	}
	thread->pid = pid;
	thread->tid = tid;
	LIST_INSERT_HEAD(&freezer->threads, thread, link);
	return thread;
}

static void drop_thread(struct freezer *freezer, struct tracee *thread)
{
	if (!thread)
		return;
	hashmap_take(&freezer->by_tid, (uint64_t)thread->tid);
	LIST_REMOVE(thread, link);
	free(thread);
}

/* A thread that has been killed meanwhile cannot be detached, and stays ours until it is reaped. */
static void tracee_resume(struct freezer *freezer, struct tracee *thread)
{
	enum state state = thread->state;

	thread->state = STATE_RUNNING;
	if (state == STATE_HELD)
		blocked_calls_mend_late(&freezer->calls, thread->tid);
	if (tracees_are_followed(freezer, thread->pid) && state != STATE_HELD_AT_EXIT)
		tracee_request(state == STATE_HELD_IN_GROUP_STOP ? PTRACE_LISTEN : PTRACE_CONT,
			       thread->tid, 0);
	else if (!tracee_request(PTRACE_DETACH, thread->tid, 0))
		drop_thread(freezer, thread);
}

static bool peek(idtype_t type, pid_t id, int what, siginfo_t *info)
{
	info->si_pid = 0;
	return !waitid(type, (id_t)id, info, what | __WALL | WNOHANG | WNOWAIT) && info->si_pid;
}

void tracee_consume(pid_t tid, int what)
{
	siginfo_t info;

	waitid(P_PID, (id_t)tid, &info, what | __WALL | WNOHANG);
}

bool tracee_has_died(pid_t tid)
{
	siginfo_t info;

	return peek(P_PID, tid, WEXITED, &info) && info.si_code != CLD_TRAPPED;
}

static pid_t event_message(pid_t tid)
{
	unsigned long message = 0;

	tracee_request(PTRACE_GETEVENTMSG, tid, (long)&message);
	return (pid_t)message;
}

/* The kernel has seized a new thread for us. If memory runs out, it goes on when we end. */
static void adopt(struct freezer *freezer, pid_t tid)
{
	if (!hashmap_get(&freezer->by_tid, (uint64_t)tid))
		tracee_add(freezer, thread_process(tid), tid);
}

/* Any stop uses up an interrupt, so one that is still needed is made again. */
static void continue_with(struct freezer *freezer, struct tracee *thread, int signal)
{
	if (!freezer->awaits_exec &&
	    (thread->pid == freezer->freezing || !tracees_are_followed(freezer, thread->pid)))
		tracee_request(PTRACE_INTERRUPT, thread->tid, 0);
	tracee_request(PTRACE_CONT, thread->tid, signal);
}

static void take_stop(struct freezer *freezer, struct tracee *thread, int signal, int event)
{
	thread->state = STATE_RUNNING;
	if (event)
		tracee_consume(thread->tid, WSTOPPED);
	freezer->awaits_exec &= event != PTRACE_EVENT_EXEC;
	/* inject_call.c has given up waiting for this stop. */
	if (signal == (SIGTRAP | 0x80)) {
		continue_with(freezer, thread, 0);
		return;
	}
	if (event == PTRACE_EVENT_EXEC) {
		hashmap_take(&freezer->exiting, (uint64_t)thread->pid);
		freezer->calls.pid = 0;
	}
	if (event == PTRACE_EVENT_EXEC && event_message(thread->tid) != thread->tid)
		drop_thread(freezer,
			    hashmap_get(&freezer->by_tid, (uint64_t)event_message(thread->tid)));
	if (event == PTRACE_EVENT_CLONE && !freezer->following)
		adopt(freezer, event_message(thread->tid));
	if (event != PTRACE_EVENT_STOP && event != PTRACE_EVENT_EXIT) {
		if (!event && thread_ignores(thread->tid, signal))
			blocked_calls_mend(&freezer->calls, thread->pid, thread->tid);
		continue_with(freezer, thread, event ? 0 : signal);
		return;
	}
	if (event == PTRACE_EVENT_EXIT) {
		thread->state = STATE_HELD_AT_EXIT;
		if (!tracees_are_followed(freezer, thread->pid) ||
		    thread_exits_alone(thread->pid, thread->tid))
			tracee_resume(freezer, thread);
		return;
	}
	thread->state = signal == SIGTRAP ? STATE_HELD : STATE_HELD_IN_GROUP_STOP;
	if (thread->state == STATE_HELD)
		blocked_calls_mend(&freezer->calls, thread->pid, thread->tid);
	if (thread->pid != freezer->freezing)
		tracee_resume(freezer, thread);
}

/* A stop that is another freezer's hides ours from a wait for any thread. */
static void take_own_stops(struct freezer *freezer)
{
	struct tracee *thread = LIST_FIRST(&freezer->threads);
	siginfo_t info;

	while (thread) {
		struct tracee *next = LIST_NEXT(thread, link);

		if (thread->state == STATE_RUNNING && peek(P_PID, thread->tid, WSTOPPED, &info) &&
		    info.si_code == CLD_TRAPPED) {
			take_stop(freezer, thread, info.si_status & 0xff, info.si_status >> 8);
			/* An exec drops another thread from the list. */
			if (info.si_status >> 8 == PTRACE_EVENT_EXEC)
				return;
		}
		thread = next;
	}
}

/*
 * Tells whether a stop under an unknown id is another freezer's. It may be ours, since a thread
 * that calls exec takes its leader's id.
 */
static bool is_foreign(const struct freezer *freezer, const siginfo_t *stop)
{
	pid_t pid = thread_process(stop->si_pid);
	const struct tracee *thread;

	LIST_FOREACH(thread, &freezer->threads, link) {
		if (thread->pid == pid)
			return false;
	}
	return !freezer->following && pid != freezer->freezing;
}

static int take_stops(struct freezer *freezer)
{
	siginfo_t info;

	/* Threads that are signalled without end must not keep us here. */
	for (size_t turns = 2 * freezer->by_tid.count + 64;
	     turns && peek(P_ALL, 0, WSTOPPED | __WNOTHREAD, &info); turns--) {
		struct tracee *thread = hashmap_get(&freezer->by_tid, (uint64_t)info.si_pid);

		if (info.si_code != CLD_TRAPPED) {
			tracee_consume(info.si_pid, WSTOPPED);
			continue;
		}
		if (!thread && is_foreign(freezer, &info)) {
			take_own_stops(freezer);
			break;
		}
		if (!thread)
			thread = tracee_add(freezer, thread_process(info.si_pid), info.si_pid);
		if (!thread)
			return -ENOMEM;
		take_stop(freezer, thread, info.si_status & 0xff, info.si_status >> 8);
	}
	return 0;
}

/* Until we have reaped a thread, its parent cannot. */
static void take_deaths(struct freezer *freezer)
{
	struct tracee *thread, *next;
	siginfo_t info;

	if (!peek(P_ALL, 0, WEXITED | __WNOTHREAD, &info))
		return;
	LIST_FOREACH_SAFE(thread, &freezer->threads, link, next) {
		if (!tracee_has_died(thread->tid))
			continue;
		if (thread->tid != freezer->child)
			tracee_consume(thread->tid, WEXITED);
		hashmap_take(&freezer->exiting, (uint64_t)thread->tid);
		drop_thread(freezer, thread);
	}
}

int freezer_serve(struct freezer *freezer)
{
	int err;

	if (!freezer->following && LIST_EMPTY(&freezer->threads))
		return 0;
	err = take_stops(freezer);
	take_deaths(freezer);
	tracees_review_watchdog(freezer);
	return err;
}

void freezer_pass_signals(pid_t tid)
{
	siginfo_t info;

	while (peek(P_PID, tid, WSTOPPED, &info) && info.si_code == CLD_TRAPPED) {
		int signal = info.si_status & 0xff, event = info.si_status >> 8, err;

		if (event && event != PTRACE_EVENT_STOP)
			return;
		if (event)
			err = tracee_request(signal == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, tid,
					     0);
		else
			err = tracee_request(PTRACE_CONT, tid, signal);
		if (err)
			return;
	}
}

void tracees_resume(struct freezer *freezer, pid_t pid, bool exiting)
{
	struct tracee *thread, *next;

	LIST_FOREACH_SAFE(thread, &freezer->threads, link, next) {
		if (thread->pid == pid && thread->state != STATE_RUNNING &&
		    (thread->state == STATE_HELD_AT_EXIT) == exiting)
			tracee_resume(freezer, thread);
	}
}

int tracee_is_in_exec(void *context UNUSED, pid_t tid)
{
	long call = thread_system_call(tid);

	return call == SYS_execve || call == SYS_execveat;
}

void tracees_unblock_exec(struct freezer *freezer, pid_t pid)
{
	struct tracee *thread, *next;

	if (pid && tracees_are_followed(freezer, pid) &&
	    threads_visit(pid, tracee_is_in_exec, NULL) > 0)
		tracees_resume(freezer, pid, true);
	LIST_FOREACH_SAFE(thread, &freezer->threads, link, next) {
		if ((!pid || thread->pid == pid) && thread->state == STATE_RUNNING &&
		    tracee_request(PTRACE_INTERRUPT, thread->tid, 0))
			drop_thread(freezer, thread);
	}
}

bool tracees_are_running(const struct freezer *freezer, pid_t pid, bool thorough)
{
	const struct tracee *thread;

	LIST_FOREACH(thread, &freezer->threads, link) {
		if ((!pid || thread->pid == pid) && thread->state == STATE_RUNNING &&
		    !(thorough && thread_is_ending(thread->tid)))
			return true;
	}
	return false;
}

bool tracees_wait_for_device(const struct freezer *freezer, pid_t pid)
{
	const struct tracee *thread;

	LIST_FOREACH(thread, &freezer->threads, link) {
		if (thread->pid == pid && thread->state == STATE_RUNNING &&
		    thread_state(thread->tid) == THREAD_UNINTERRUPTIBLE)
			return true;
	}
	return false;
}

static int found(void *context UNUSED, pid_t tid UNUSED)
{
	return 1;
}

int freezer_visit_threads(const struct freezer *freezer, pid_t pid,
			  int (*visit)(void *context, pid_t tid), void *context)
{
	const struct tracee *thread;
	int result = 0;

	LIST_FOREACH(thread, &freezer->threads, link) {
		if (!result && thread->pid == pid && thread->state != STATE_RUNNING)
			result = visit(context, thread->tid);
	}
	return result;
}

bool tracees_are_held(const struct freezer *freezer, pid_t pid)
{
	return freezer_visit_threads(freezer, pid, found, NULL);
}

/* Tells whether threads that have stopped are kept waiting by one that may sleep for long. */
static bool is_held_up(const struct freezer *freezer, pid_t pid)
{
	return pid && clock_now() > freezer->pause_start + DEVICE_TIMEOUT &&
	       tracees_are_held(freezer, pid) && tracees_wait_for_device(freezer, pid);
}

int tracees_await_stops(struct freezer *freezer, pid_t pid, uint64_t deadline)
{
	for (uint64_t sleep = MIN_SLEEP;; sleep = MIN(2 * sleep, MAX_SLEEP)) {
		int err = freezer_serve(freezer);

		if (sleep == MAX_SLEEP)
			tracees_unblock_exec(freezer, pid);
		if (err || !tracees_are_running(freezer, pid, sleep == MAX_SLEEP))
			return err;
		if (clock_now() > deadline || is_held_up(freezer, pid))
			return -ETIMEDOUT;
		clock_sleep(sleep);
	}
}

void freezer_free(struct freezer *freezer)
{
	struct tracee *thread, *next;

	if (!freezer)
		return;
	freezer->following = false;
	hashmap_clear(&freezer->exiting, NULL);
	if (!LIST_EMPTY(&freezer->threads))
		tracees_arm_watchdog(freezer);
	LIST_FOREACH_SAFE(thread, &freezer->threads, link, next) {
		if (thread->state == STATE_RUNNING)
			tracee_request(PTRACE_INTERRUPT, thread->tid, 0);
		else
			tracee_resume(freezer, thread);
	}
	tracees_await_stops(freezer, 0, clock_now() + STOP_TIMEOUT);
	hashmap_clear(&freezer->by_tid, free);
	blocked_calls_release(&freezer->calls);
	watchdog_release(&freezer->watchdog);
	free(freezer);
}
