// SPDX-License-Identifier: GPL-2.0
/*
 * To switch tasks quickly, the kernel swaps identical inherited events between relatives. A task
 * then stays in memory long after it has exited, which looks like a leak. And since a uprobe stays
 * in a process only while some event belongs to one of its threads, one task's exit can remove
 * another's breakpoints.
 *
 * An event that is not inherited stops a thread from swapping with its children, which is enough to
 * prevent the false leaks. For uprobes, Linux 6.12 has an inherited event that stops all swaps.
 * Before that, each process gets an anchor: a disabled, uninherited event on each uprobe. A new
 * process has none until we have read its fork record.
 */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "evlist_internal.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

struct anchored {
	uint32_t pid;
	uint32_t may_swap_with; /* its parent, if that had no anchor at the fork; or 0 */
	uint64_t since;
	struct evsel **anchors;
	size_t count, capacity;
};

void no_swap_prepare(struct evlist *evlist, struct evlist_event *event)
{
	struct perf_event_attr attr = event->attr;
	struct evsel *trial = NULL;

	/* An event whose samples would read each thread's own count has to stay with its thread. */
	attr.sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_TID;
	attr.inherit = attr.disabled = 1;
	if (evlist->options.uprobes &&
	    !evsel_open(&trial, &attr, (struct evsel_place){ sched_getcpu(), gettid(), -1 }))
		event->attr = attr;
	event->no_swap = true;
	evlist->needs_anchors = evlist->options.uprobes && !trial;
	evsel_close(trial);
}

static int add_anchor(struct anchored *process, const struct evlist_event *event)
{
	struct perf_event_attr attr = { event->attr.type, .config = event->attr.config,
					.disabled = 1 };
	int err = ARRAY_RESERVE(process->anchors, process->capacity, process->count + 1);

	if (err || attr.type != PERF_TYPE_TRACEPOINT)
		return err;
	err = evsel_open(&process->anchors[process->count], &attr,
			 (struct evsel_place){ sched_getcpu(), (pid_t)process->pid, -1 });
	process->count += !err;
	return err == -ESRCH ? 0 : err;
}

int no_swap_add_event(struct evlist *evlist, const struct evlist_event *event)
{
	struct anchored *process;
	int err = 0;

	HASHMAP_FOREACH(process, &evlist->anchored)
		err = err ? err : add_anchor(process, event);
	return err;
}

int no_swap_add_process(struct evlist *evlist, uint32_t pid, uint32_t may_swap_with)
{
	struct anchored *process;
	int err = 0;

	if (!evlist->needs_anchors || hashmap_get(&evlist->anchored, pid))
		return 0;
	process = hashmap_obtain(&evlist->anchored, pid, sizeof(*process));
	if (!process)
		return -ENOMEM;
	*process = (struct anchored){ pid, may_swap_with };
	for (const struct evlist_event *event = evlist->events; event && !err; event = event->next)
		err = add_anchor(process, event);
	process->since = clock_now();
	return err;
}

void no_swap_free_process(void *item)
{
	struct anchored *process = item;

	for (size_t i = 0; process && i < process->count; i++)
		evsel_close(process->anchors[i]);
	if (process)
		free(process->anchors);
	free(process);
}

/* An exit before all the task's relatives had their anchors may have removed their breakpoints. */
static int take_exit(struct evlist *evlist, const struct task_record *exit,
		     const struct evlist_handler *handler)
{
	struct evlist_loss loss = { exit->time, .counts[LOSS_MAJOR] = 1 };
	const struct anchored *process;

	if (!evlist_follows_process(evlist, exit->pid))
		no_swap_free_process(hashmap_take(&evlist->anchored, exit->pid));
	HASHMAP_FOREACH(process, &evlist->anchored) {
		if (process->pid == exit->pid || process->pid == exit->parent_pid ||
		    process->may_swap_with == exit->pid)
			loss.until = MAX(loss.until, process->since);
	}
	if (loss.until <= exit->time)
		return 0;
	log_printf(evlist->warned_of_swap ? NULL : evlist->options.notes,
		   "a task ended just after its relative was born, which may have lost its probes "
		   "for a moment\n  Linux 6.12 and later have no such window");
	evlist->warned_of_swap = true;
	return handler->lost ? handler->lost(handler->context, &loss) : 0;
}

int no_swap_follow(struct evlist *evlist, const struct task_record *task,
		   const struct evlist_handler *handler)
{
	const struct anchored *parent = hashmap_get(&evlist->anchored, task->parent_pid);

	if (task->change == TASK_FORK)
		return no_swap_add_process(evlist, task->pid,
					   parent && parent->since > task->time ? parent->pid : 0);
	return task->change == TASK_EXIT ? take_exit(evlist, task, handler) : 0;
}
