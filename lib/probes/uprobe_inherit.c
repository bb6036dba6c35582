/* None of the events here is ever enabled: each does its work by existing. */
#include "uprobe_inherit.h"

#include <sched.h>
#include <stdlib.h>

#include "perf/evsel.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hashmap.h"

struct evsels {
	struct evsel **items;
	size_t count, capacity;
};

struct anchored {
	uint32_t pid;
	uint32_t twin; /* its parent, if that had no anchor yet, so that they may swap; or 0 */
	uint64_t since;
	struct evsels evsels;
};

struct uprobe_inherit {
	const struct log *warnings;
	struct evsels pins;
	bool pinned; /* nothing is ever swapped */
	struct hashmap processes;
	struct id_list tracepoints;
};

struct uprobe_inherit *uprobe_inherit_new(const struct log *warnings)
{
	struct uprobe_inherit *inherit = calloc(1, sizeof(*inherit));

	if (inherit)
		inherit->warnings = warnings;
	return inherit;
}

static void close_evsels(struct evsels *evsels)
{
	for (size_t i = 0; i < evsels->count; i++)
		evsel_close(evsels->items[i]);
	free(evsels->items);
}

static void free_anchored(void *item)
{
	struct anchored *process = item;

	if (process)
		close_evsels(&process->evsels);
	free(process);
}

void uprobe_inherit_free(struct uprobe_inherit *inherit)
{
	if (!inherit)
		return;
	close_evsels(&inherit->pins);
	hashmap_clear(&inherit->processes, free_anchored);
	id_list_release(&inherit->tracepoints);
	free(inherit);
}

static int add_evsel(struct evsels *evsels, struct perf_event_attr attr, pid_t tid)
{
	int err = ARRAY_RESERVE(evsels->items, evsels->capacity, evsels->count + 1);

	attr.disabled = 1;
	if (!err)
		err = evsel_open(&evsels->items[evsels->count], &attr,
				 (struct evsel_place){ sched_getcpu(), tid, -1 });
	evsels->count += !err;
	return err == -ESRCH ? 0 : err;
}

static int anchor(struct anchored *process, int tracepoint)
{
	struct perf_event_attr attr = { PERF_TYPE_TRACEPOINT, .config = (uint64_t)tracepoint };

	return add_evsel(&process->evsels, attr, (pid_t)process->pid);
}

int uprobe_inherit_add_tracepoint(struct uprobe_inherit *inherit, uint64_t tracepoint)
{
	int err = id_list_add(&inherit->tracepoints, (int)tracepoint);
	struct anchored *process;

	HASHMAP_FOREACH(process, &inherit->processes)
		err = err ?: anchor(process, (int)tracepoint);
	return err;
}

static int add_process(struct uprobe_inherit *inherit, uint32_t pid, uint32_t twin)
{
	struct anchored *process;
	int err = 0;

	if (inherit->pinned || hashmap_get(&inherit->processes, pid))
		return 0;
	process = calloc(1, sizeof(*process));
	if (!process || hashmap_put(&inherit->processes, pid, process)) {
		free(process);
		return -ENOMEM;
	}
	*process = (struct anchored){ pid, twin };
	for (size_t i = 0; i < inherit->tracepoints.count && !err; i++)
		err = anchor(process, inherit->tracepoints.ids[i]);
	process->since = clock_now();
	return err;
}

int uprobe_inherit_add_target(struct uprobe_inherit *inherit, const struct target *target,
			      struct error *error)
{
	/* An event whose samples would read each thread's own count has to stay with its thread. */
	const struct perf_event_attr pin = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID,
		.inherit = 1,
	};
	struct id_list threads = { 0 };
	int err = target_list_threads(target, &threads);

	for (size_t i = 0; i < threads.count && !err; i++)
		err = add_evsel(&inherit->pins, pin, threads.ids[i]);
	id_list_release(&threads);
	inherit->pinned = !err;
	err = err == -EINVAL ? 0 : err;
	for (size_t i = 0; i < target->pids.count && !err; i++)
		err = add_process(inherit, (uint32_t)target->pids.ids[i], 0);
	return err ? evsel_explain(err, "the uprobes", error) : 0;
}

/* When the last of an exiting task's relatives got its anchor. */
static uint64_t relatives_anchored(const struct uprobe_inherit *inherit,
				   const struct task_record *exit)
{
	const struct anchored *process;
	uint64_t latest = 0;

	HASHMAP_FOREACH(process, &inherit->processes) {
		if (process->pid == exit->pid || process->pid == exit->parent_pid ||
		    process->twin == exit->pid)
			latest = MAX(latest, process->since);
	}
	return latest;
}

static int take_exit(struct uprobe_inherit *inherit, const struct task_record *exit,
		     const struct sink *sink)
{
	struct event gap = { exit->time, EVENT_GAP,
			     .gap = { relatives_anchored(inherit, exit), .frees = 1 } };

	if (gap.gap.until <= exit->time)
		return 0;
	log_printf(inherit->warnings,
		   "a task ended just after its relative was born, which may have lost its probes "
		   "for a moment\n  Linux 6.12 and later have no such window");
	inherit->warnings = NULL;
	return sink_take(sink, &gap);
}

int uprobe_inherit_follow(struct uprobe_inherit *inherit, const struct task_record *task,
			  uint32_t ended, const struct sink *sink)
{
	const struct anchored *parent = hashmap_get(&inherit->processes, task->parent_pid);

	if (task->change == TASK_FORK)
		return add_process(inherit, task->pid,
				   parent && parent->since > task->time ? parent->pid : 0);
	if (task->change != TASK_EXIT)
		return 0;
	if (ended)
		free_anchored(hashmap_take(&inherit->processes, task->pid));
	return take_exit(inherit, task, sink);
}
