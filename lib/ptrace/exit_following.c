// SPDX-License-Identifier: GPL-2.0
/*
 * Follows processes with ptrace, so that the kernel holds each one once all its threads have ended.
 */
#include <sys/ptrace.h>
#include <unistd.h>

#include "proc/proc.h"
#include "tracees.h"
#include "util/base.h"

#define EXIT_OPTIONS (PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)
#define FOLLOW_OPTIONS (EXIT_OPTIONS | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK)

int freezer_follow(struct freezer *freezer, pid_t pid)
{
	if (tracee_request(PTRACE_SEIZE, pid, FOLLOW_OPTIONS))
		return error_from_errno();
	freezer->following = true;
	return tracee_add(freezer, pid, pid) ? 0 : -ENOMEM;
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
	int err;

	if (hashmap_get(&sweep->freezer->by_tid, (uint64_t)tid))
		return 0;
	err = tracee_request(PTRACE_SEIZE, tid, EXIT_OPTIONS);
	if (err)
		return thread_is_ending(tid) || thread_tracer(tid) == gettid() ? 0 : err;
	sweep->seized++;
	return tracee_add(sweep->freezer, sweep->pid, tid) ? 0 : -ENOMEM;
}

int freezer_follow_exit(struct freezer *freezer, pid_t pid)
{
	struct exit_sweep sweep = { freezer, pid, 1 };
	int err = tracees_arm_watchdog(freezer);

	if (!err)
		err = hashmap_put(&freezer->exiting, (uint64_t)pid, freezer);
	while (!err && sweep.seized) {
		sweep.seized = 0;
		err = threads_visit(pid, seize_for_exit, &sweep);
	}
	if (err)
		hashmap_take(&freezer->exiting, (uint64_t)pid);
	tracees_review_watchdog(freezer);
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
		if (threads_visit(checked, tracee_is_in_exec, NULL) > 0) {
			freezer_resume_exit(freezer, checked);
			break;
		}
	}
	return false;
}

void freezer_resume_exit(struct freezer *freezer, pid_t pid)
{
	tracees_resume(freezer, pid, true);
	hashmap_take(&freezer->exiting, (uint64_t)pid);
	tracees_review_watchdog(freezer);
}
