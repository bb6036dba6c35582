/*
 * The ptrace state machine. Each stop of a thread is either kept, because its process is being
 * frozen or is about to end, or answered at once.
 *
 * Threads are seized and interrupted, never sent a signal. The stop for a signal is only peeked at:
 * one that we had waited for would die with us, while this one is delivered all the same.
 */
#include "freezer.h"

#include <bsd/sys/queue.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blocked_calls.h"
#include "thread_regs.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hashmap.h"
#include "util/proc.h"
#include "watchdog.h"

/* A thread that waits for a CPU, or for a device, holds up the others no longer than this. */
#define STOP_TIMEOUT SECOND
#define DEVICE_TIMEOUT (100 * MILLISECOND)
#define SURVEY_PERIOD (10 * MILLISECOND)
#define WATCHDOG_PERIOD (200 * MILLISECOND)
#define MIN_SLEEP (20 * MICROSECOND)
#define MAX_SLEEP MILLISECOND
#define EXEC_TIMEOUT (10 * SECOND)
#define SEIZE_TRIES 3
#define REAPING_PERIOD (50 * MILLISECOND)

#define FOLLOW_OPTIONS                                                                         \
	(PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACEEXIT)

#define EXIT_OPTIONS (PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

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
	pid_t freezing; /* or 0 */
	bool following; /* every process that we have seized, and their descendants */
	struct hashmap exiting; /* by pid: the processes that are followed only to their end */
	bool awaits_exec; /* so the one thread that we have seized is left to run */
	sigset_t saved_signals; /* while freezing */
	uint64_t pause_start;
	struct blocked_calls calls;
	struct watchdog watchdog;
};

struct freezer *freezer_new(pid_t child)
{
	struct freezer *freezer = calloc(1, sizeof(*freezer));

	if (freezer)
		freezer->child = child;
	return freezer;
}

static long trace(long request, long tid, long data)
{
	return syscall(SYS_ptrace, request, tid, 0L, data);
}

static bool is_followed(const struct freezer *freezer, pid_t pid)
{
	return freezer->following || hashmap_get(&freezer->exiting, (uint64_t)pid);
}

/* Those of a launched command that is followed for life wait for the run's own watchdog. */
static void review_watchdog(struct freezer *freezer)
{
	if (!freezer->freezing && (freezer->following || LIST_EMPTY(&freezer->threads)))
		watchdog_disarm(&freezer->watchdog);
}

static int arm_watchdog(struct freezer *freezer)
{
	return watchdog_arm(&freezer->watchdog, WATCHDOG_PERIOD);
}

static struct tracee *add_thread(struct freezer *freezer, pid_t pid, pid_t tid)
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

/* One that has been killed meanwhile cannot be detached, and stays ours until it is reaped. */
static void resume(struct freezer *freezer, struct tracee *thread)
{
	enum state state = thread->state;

	thread->state = STATE_RUNNING;
	if (state == STATE_HELD)
		blocked_calls_mend_late(&freezer->calls, thread->tid);
	if (is_followed(freezer, thread->pid) && state != STATE_HELD_AT_EXIT)
		trace(state == STATE_HELD_IN_GROUP_STOP ? PTRACE_LISTEN : PTRACE_CONT, thread->tid,
		      0);
	else if (!trace(PTRACE_DETACH, thread->tid, 0))
		drop_thread(freezer, thread);
}

static bool peek(idtype_t type, pid_t id, int what, siginfo_t *info)
{
	info->si_pid = 0;
	return !waitid(type, (id_t)id, info, what | __WALL | WNOHANG | WNOWAIT) && info->si_pid;
}

static void consume(pid_t tid, int what)
{
	siginfo_t info;

	waitid(P_PID, (id_t)tid, &info, what | __WALL | WNOHANG);
}

static bool has_died(pid_t tid)
{
	siginfo_t info;

	return peek(P_PID, tid, WEXITED, &info) && info.si_code != CLD_TRAPPED;
}

static pid_t event_message(pid_t tid)
{
	unsigned long message = 0;

	trace(PTRACE_GETEVENTMSG, tid, (long)&message);
	return (pid_t)message;
}

/* The kernel has seized a new thread for us. If memory runs out, it goes on when we end. */
static void adopt(struct freezer *freezer, pid_t tid)
{
	if (!hashmap_get(&freezer->by_tid, (uint64_t)tid))
		add_thread(freezer, thread_process(tid), tid);
}

/* Any stop uses up an interrupt, so one that is still needed is made again. */
static void continue_with(struct freezer *freezer, struct tracee *thread, int signal)
{
	if (!freezer->awaits_exec &&
	    (thread->pid == freezer->freezing || !is_followed(freezer, thread->pid)))
		trace(PTRACE_INTERRUPT, thread->tid, 0);
	trace(PTRACE_CONT, thread->tid, signal);
}

static void take_stop(struct freezer *freezer, struct tracee *thread, int signal, int event)
{
	thread->state = STATE_RUNNING;
	if (event)
		consume(thread->tid, WSTOPPED);
	freezer->awaits_exec &= event != PTRACE_EVENT_EXEC;
	/* inject_call.c has given up waiting for this one. */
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
		if (!is_followed(freezer, thread->pid) ||
		    thread_exits_alone(thread->pid, thread->tid))
			resume(freezer, thread);
		return;
	}
	thread->state = signal == SIGTRAP ? STATE_HELD : STATE_HELD_IN_GROUP_STOP;
	if (thread->state == STATE_HELD)
		blocked_calls_mend(&freezer->calls, thread->pid, thread->tid);
	if (thread->pid != freezer->freezing)
		resume(freezer, thread);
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

/* For a stop under a number that we do not know. A thread that calls exec gets its leader's. */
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
			consume(info.si_pid, WSTOPPED);
			continue;
		}
		if (!thread && is_foreign(freezer, &info)) {
			take_own_stops(freezer);
			break;
		}
		if (!thread)
			thread = add_thread(freezer, thread_process(info.si_pid), info.si_pid);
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
		if (!has_died(thread->tid))
			continue;
		if (thread->tid != freezer->child)
			consume(thread->tid, WEXITED);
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
	review_watchdog(freezer);
	return err;
}

static void resume_all(struct freezer *freezer, pid_t pid, bool exiting)
{
	struct tracee *thread, *next;

	LIST_FOREACH_SAFE(thread, &freezer->threads, link, next) {
		if (thread->pid == pid && thread->state != STATE_RUNNING &&
		    (thread->state == STATE_HELD_AT_EXIT) == exiting)
			resume(freezer, thread);
	}
}

static int is_in_exec(void *context UNUSED, pid_t tid)
{
	long call = thread_system_call(tid);

	return call == SYS_execve || call == SYS_execveat;
}

/* An exec waits for the threads that it has killed, and takes over the number of the first. */
static void unblock_exec(struct freezer *freezer, pid_t pid)
{
	struct tracee *thread, *next;

	if (pid && is_followed(freezer, pid) && threads_visit(pid, is_in_exec, NULL) > 0)
		resume_all(freezer, pid, true);
	LIST_FOREACH_SAFE(thread, &freezer->threads, link, next) {
		if ((!pid || thread->pid == pid) && thread->state == STATE_RUNNING &&
		    trace(PTRACE_INTERRUPT, thread->tid, 0))
			drop_thread(freezer, thread);
	}
}

/* A leader that has ended before its threads never stops, but it is slow to find that out. */
static bool is_any_running(const struct freezer *freezer, pid_t pid, bool thorough)
{
	const struct tracee *thread;

	LIST_FOREACH(thread, &freezer->threads, link) {
		if ((!pid || thread->pid == pid) && thread->state == STATE_RUNNING &&
		    !(thorough && thread_is_ending(thread->tid)))
			return true;
	}
	return false;
}

static bool is_any_in_device(const struct freezer *freezer, pid_t pid)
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

/* Whether threads that have stopped are kept waiting by one that may sleep for long. */
static bool is_held_up(const struct freezer *freezer, pid_t pid)
{
	return pid && clock_now() > freezer->pause_start + DEVICE_TIMEOUT &&
	       freezer_visit_threads(freezer, pid, found, NULL) && is_any_in_device(freezer, pid);
}

/* With no pid, waits for every process. */
static int await_stops(struct freezer *freezer, pid_t pid, uint64_t deadline)
{
	for (uint64_t sleep = MIN_SLEEP;; sleep = MIN(2 * sleep, MAX_SLEEP)) {
		int err = freezer_serve(freezer);

		if (sleep == MAX_SLEEP)
			unblock_exec(freezer, pid);
		if (err || !is_any_running(freezer, pid, sleep == MAX_SLEEP))
			return err;
		if (clock_now() > deadline || is_held_up(freezer, pid))
			return -ETIMEDOUT;
		clock_sleep(sleep);
	}
}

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
	if (tid != *(pid_t *)context && has_died(tid))
		consume(tid, WEXITED);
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
		/* It may be ours already, as is the new thread of a followed process. */
		if (!trace(PTRACE_INTERRUPT, tid, 0))
			return 0;
		if (!trace(PTRACE_SEIZE, tid, 0)) {
			trace(PTRACE_INTERRUPT, tid, 0);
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
	if (!sweep->may_seize && trace(PTRACE_INTERRUPT, tid, 0)) {
		sweep->deferred += !thread_is_ending(tid);
		return 0;
	}
	err = interrupt(tid);
	if (err)
		return thread_is_ending(tid) ? 0 : err;
	sweep->stopped++;
	return thread || add_thread(freezer, freezer->freezing, tid) ? 0 : -ENOMEM;
}

/*
 * Threads may make more until the last of them has stopped. An exec in a followed process waits for
 * stops that no reaper can answer, so its untraced threads, io_uring's workers, are seized last.
 */
static int stop_threads(struct freezer *freezer, pid_t pid)
{
	uint64_t deadline = clock_now() + STOP_TIMEOUT;
	struct thread_sweep sweep = { 0 };
	int err;

	do {
		sweep = (struct thread_sweep){
			freezer, !is_followed(freezer, pid) || (sweep.deferred && !sweep.stopped)
		};
		err = threads_visit(pid, stop_thread, &sweep);
		if (!err)
			err = await_stops(freezer, pid, deadline);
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

static int try_freeze(struct freezer *freezer, pid_t pid)
{
	struct reaper reaper = { pid };
	int err = arm_watchdog(freezer);

	begin_freeze(freezer, pid);
	sem_init(&reaper.done, 0, 0);
	if (!err)
		err = -pthread_create(&reaper.thread, NULL, run_reaper, &reaper);
	if (err)
		return err;
	err = stop_threads(freezer, pid);
	sem_post(&reaper.done);
	pthread_join(reaper.thread, NULL);
	return err || freezer_visit_threads(freezer, pid, found, NULL) ? err : -ESRCH;
}

/* A thread that would not stop is still to be interrupted. The others are left alone until it is.
 */
static int freeze_if_unnoticed(struct freezer *freezer, pid_t pid, bool was_held_up,
			       struct error *why)
{
	int err = freezer_serve(freezer);

	if (!err && was_held_up && is_any_in_device(freezer, pid))
		return -ETIMEDOUT;
	if (!err)
		err = blocked_calls_survey(&freezer->calls, pid, why);
	if (!err)
		err = try_freeze(freezer, pid);
	if (err == -ETIMEDOUT)
		freezer_thaw(freezer, pid);
	return err;
}

int freezer_freeze(struct freezer *freezer, pid_t pid, const struct freeze_patience *patience,
		   struct error *why)
{
	uint64_t deadline = clock_now() + patience->time;
	struct error reason;
	int err = freeze_if_unnoticed(freezer, pid, false, &reason);

	while ((err == -EBUSY || err == -ETIMEDOUT) && clock_now() < deadline) {
		int failure = 0;

		if (patience->idle)
			failure = patience->idle(patience->context, clock_now() + SURVEY_PERIOD);
		else
			clock_sleep(SURVEY_PERIOD);
		if (failure)
			return failure;
		err = freeze_if_unnoticed(freezer, pid, err == -ETIMEDOUT, &reason);
	}
	if (err == -EBUSY)
		return error_set(why, err, "%s", reason.text);
	return !err || err == -ESRCH || err == -ENOMEM ? err :
							 thread_explain_refusal(pid, err, why);
}

uint64_t freezer_pause_start(const struct freezer *freezer)
{
	return freezer->pause_start;
}

int freezer_follow_exec(struct freezer *freezer, pid_t pid, pid_t tid)
{
	if (arm_watchdog(freezer) || trace(PTRACE_SEIZE, tid, PTRACE_O_TRACEEXEC))
		return error_from_errno();
	freezer->awaits_exec = true;
	return add_thread(freezer, pid, tid) ? 0 : -ENOMEM;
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
		else if (!is_any_running(freezer, pid, false) || clock_now() > deadline)
			err = -ETIMEDOUT;
		if (err)
			break;
		clock_sleep(sleep);
	}
	freezer->awaits_exec = false;
	if (err) {
		unblock_exec(freezer, pid);
		await_stops(freezer, pid, clock_now() + STOP_TIMEOUT);
		return err;
	}
	err = await_stops(freezer, pid, clock_now() + STOP_TIMEOUT);
	return err || freezer_visit_threads(freezer, pid, found, NULL) ? err : -ESRCH;
}

void freezer_thaw(struct freezer *freezer, pid_t pid)
{
	if (!freezer->freezing)
		return;
	freezer->freezing = 0;
	resume_all(freezer, pid, false);
	pthread_sigmask(SIG_SETMASK, &freezer->saved_signals, NULL);
	review_watchdog(freezer);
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

int freezer_follow(struct freezer *freezer, pid_t pid)
{
	if (trace(PTRACE_SEIZE, pid, FOLLOW_OPTIONS))
		return error_from_errno();
	freezer->following = true;
	return add_thread(freezer, pid, pid) ? 0 : -ENOMEM;
}

struct exit_sweep {
	struct freezer *freezer;
	pid_t pid;
	size_t seized;
};

/* A refusal may also mean that the thread is ours already, as a new one of a seized thread is. */
static int seize_for_exit(void *context, pid_t tid)
{
	struct exit_sweep *sweep = context;

	if (hashmap_get(&sweep->freezer->by_tid, (uint64_t)tid))
		return 0;
	if (trace(PTRACE_SEIZE, tid, EXIT_OPTIONS)) {
		int err = error_from_errno();

		return thread_is_ending(tid) || thread_status(tid, "\nTracerPid:", 10) ==
							(uint64_t)gettid() ?
			       0 :
			       err;
	}
	sweep->seized++;
	return add_thread(sweep->freezer, sweep->pid, tid) ? 0 : -ENOMEM;
}

int freezer_follow_exit(struct freezer *freezer, pid_t pid)
{
	struct exit_sweep sweep = { freezer, pid, 1 };
	int err = arm_watchdog(freezer);

	if (!err)
		err = hashmap_put(&freezer->exiting, (uint64_t)pid, freezer);
	while (!err && sweep.seized) {
		sweep.seized = 0;
		err = threads_visit(pid, seize_for_exit, &sweep);
	}
	if (err)
		hashmap_take(&freezer->exiting, (uint64_t)pid);
	review_watchdog(freezer);
	return err;
}

static int is_staying(void *context, pid_t tid)
{
	const struct freezer *freezer = context;
	const struct tracee *thread = hashmap_get(&freezer->by_tid, (uint64_t)tid);

	return thread ? thread->state != STATE_HELD_AT_EXIT : !thread_is_ending(tid);
}

static int is_calling_exit(void *context UNUSED, pid_t tid)
{
	return thread_system_call(tid) == SYS_exit_group ? tid : 0;
}

/* Threads that are killed stop one by one, and the cause may be an exec as well as an exit. */
bool freezer_find_exiting(struct freezer *freezer, pid_t *pid, pid_t *tid)
{
	const struct tracee *thread;
	pid_t checked = 0;

	LIST_FOREACH(thread, &freezer->threads, link) {
		if (thread->state != STATE_HELD_AT_EXIT || thread->pid == checked)
			continue;
		checked = thread->pid;
		if (threads_visit(checked, is_staying, freezer) <= 0) {
			*pid = checked;
			*tid = freezer_visit_threads(freezer, checked, is_calling_exit, NULL);
			return true;
		}
		if (threads_visit(checked, is_in_exec, NULL) > 0) {
			freezer_resume_exit(freezer, checked);
			break;
		}
	}
	return false;
}

void freezer_resume_exit(struct freezer *freezer, pid_t pid)
{
	resume_all(freezer, pid, true);
	hashmap_take(&freezer->exiting, (uint64_t)pid);
	review_watchdog(freezer);
}

void freezer_free(struct freezer *freezer)
{
	struct tracee *thread, *next;

	if (!freezer)
		return;
	freezer->following = false;
	hashmap_clear(&freezer->exiting, NULL);
	if (!LIST_EMPTY(&freezer->threads))
		arm_watchdog(freezer);
	LIST_FOREACH_SAFE(thread, &freezer->threads, link, next) {
		if (thread->state == STATE_RUNNING)
			trace(PTRACE_INTERRUPT, thread->tid, 0);
		else
			resume(freezer, thread);
	}
	await_stops(freezer, 0, clock_now() + STOP_TIMEOUT);
	hashmap_clear(&freezer->by_tid, free);
	blocked_calls_release(&freezer->calls);
	watchdog_release(&freezer->watchdog);
	free(freezer);
}
