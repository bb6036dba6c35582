// SPDX-License-Identifier: GPL-2.0
/*
 * The steps of every visit to a process: freeze it, look at it, thaw it, and say what has failed.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inject_internal.h"
#include "proc/proc.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"
#include "util/clock.h"

/* The guardian of a run that was killed is done in less than this. */
#define GUARDIAN_TIME SECOND
#define GUARDIAN_WAIT (2 * MILLISECOND)

/*
 * A busy process wakes us thousands of times a second. As a batch task we then wait for a CPU, and
 * do not take it from that process or from its clients. A real-time or idle policy stays.
 */
void set_holding(const struct inject *inject, bool is_holding)
{
	int policy = sched_getscheduler(0);

	/* Without a control page we only remove leftovers, for an engine that must be prompt. */
	if (inject->control && (policy == SCHED_OTHER || policy == SCHED_BATCH))
		sched_setscheduler(0, is_holding ? SCHED_OTHER : SCHED_BATCH,
				   &(struct sched_param){ 0 });
}

bool is_held_by_scan(pid_t pid)
{
	return thread_tracer(pid) == gettid();
}

bool is_followed_by_scan(pid_t pid)
{
	return is_held_by_scan(pid) && thread_state(pid) != THREAD_TRACED;
}

/* A tracer that is dying, or its guardian, may have some of the threads for a moment more. */
static bool may_be_let_go(const struct injection *injection)
{
	pid_t tracer = thread_tracer(injection->pid);

	return injection->layout.has_any_agent || (tracer && guardian_is(tracer));
}

int visit_freeze(struct injection *injection, uint64_t patience)
{
	struct freezer *freezer = injection->inject->freezer;
	uint64_t deadline = clock_now() + GUARDIAN_TIME;

	set_holding(injection->inject, true);
	for (;;) {
		int err;

		injection->why.text[0] = '\0';
		err = freezer_freeze(freezer, injection->pid, &(struct freeze_patience){ patience },
				     &injection->why);
		if (err != -EPERM || clock_now() > deadline || !may_be_let_go(injection))
			return err;
		freezer_thaw(freezer, injection->pid);
		clock_sleep(GUARDIAN_WAIT);
	}
}

void visit_thaw(const struct injection *injection)
{
	freezer_thaw(injection->inject->freezer, injection->pid);
	set_holding(injection->inject, false);
	note_progress(injection->inject);
}

int visit_look(struct injection *injection, struct mappings *mappings)
{
	int err;

	layout_release(&injection->layout);
	close_if_open(injection->memory);
	injection->memory = -1;
	err = layout_read(injection->inject, injection->pid, mappings, &injection->layout);
	if (!err && (injection->memory = process_open(injection->layout.tid, "mem", O_RDWR)) < 0)
		err = injection->memory == -ENOENT ? -ESRCH : injection->memory;
	if (err == -EACCES || err == -EPERM)
		return thread_explain_refusal(injection->pid, err, &injection->why);
	return err;
}

static int add_points(void *context, pid_t tid)
{
	struct injection *injection = context;

	return resume_points_add(&injection->points, tid, injection->memory, layout_mapping_end,
				 &injection->layout);
}

int visit_find_points(struct injection *injection)
{
	injection->points.count = 0;
	return freezer_visit_threads(injection->inject->freezer, injection->pid, add_points,
				     injection);
}

bool visit_has_point_in(const struct injection *injection, uint64_t start, uint64_t size)
{
	for (size_t i = 0; i < injection->points.count; i++) {
		const struct resume_point *point = &injection->points.items[i];

		if (point->pc - start < size &&
		    (point->place || point->tid != injection->requester))
			return true;
	}
	return false;
}

bool visit_reads_true(const struct injection *injection, uint64_t address)
{
	uint8_t byte = 0;

	return !remote_read(injection->memory, address, &byte, 1) && byte;
}

/* In every build, a control page starts with the robust futex of its tracer. */
int visit_check_other_tracer(struct injection *injection)
{
	const struct process_layout *layout = &injection->layout;

	for (size_t i = 0; layout->has_any_agent && i < layout->other_controls.count; i++) {
		uint32_t owner = 0;

		remote_read(injection->memory, layout->other_controls.items[i], &owner,
			    sizeof(owner));
		if (owner && !(owner & FUTEX_OWNER_DIED))
			return error_set(&injection->why, -EEXIST,
					 "another perf-prof is tracing it\n  end that one first");
	}
	return 0;
}

int visit_finish(struct injection *injection, int err, struct error *why)
{
	const char *cause = strerror(-err);

	if (err == -EFAULT)
		cause = "its memory cannot be read, or its code written";
	else if (err == -ESRCH)
		cause = "it has ended";
	if (err && !injection->why.text[0])
		error_write(&injection->why, false, "%s", cause);
	if (err)
		*why = injection->why;
	layout_release(&injection->layout);
	close_if_open(injection->memory);
	free(injection->points.items);
	free(injection->patches);
	return err;
}
