/* None of the events here is ever enabled: each does its work by existing. */
#include "uprobe_inherit.h"

#include <sched.h>
#include <stdlib.h>

#include "perf/evsel.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hashmap.h"

struct counters {
	struct counter **items;
	size_t count, capacity;
};

struct anchored {
	uint32_t pid;
	uint32_t twin; /* its parent, if that had no anchor yet, so that they may swap; or 0 */
	uint64_t since;
	struct counters counters;
};

struct anchors {
	const struct notes *warnings;
	struct counters pins;
	bool pinned; /* nothing is ever swapped */
	struct table processes;
	struct id_list tracepoints;
};

struct anchors *anchors_new(const struct notes *warnings)
{
	struct anchors *anchors = calloc(1, sizeof(*anchors));

	if (anchors)
		anchors->warnings = warnings;
	return anchors;
}

static void close_counters(struct counters *counters)
{
	for (size_t i = 0; i < counters->count; i++)
		counter_close(counters->items[i]);
	free(counters->items);
}

static void free_anchored(void *item)
{
	struct anchored *process = item;

	if (process)
		close_counters(&process->counters);
	free(process);
}

void anchors_free(struct anchors *anchors)
{
	if (!anchors)
		return;
	close_counters(&anchors->pins);
	table_clear(&anchors->processes, free_anchored);
	id_list_release(&anchors->tracepoints);
	free(anchors);
}

static int add_counter(struct counters *counters, struct perf_event_attr attr, pid_t tid)
{
	int err = ARRAY_RESERVE(counters->items, counters->capacity, counters->count + 1);

	attr.disabled = 1;
	if (!err)
		err = counter_open(&counters->items[counters->count], &attr,
				   (struct counter_place){ sched_getcpu(), tid, -1 });
	counters->count += !err;
	return err == -ESRCH ? 0 : err;
}

static int anchor(struct anchored *process, int tracepoint)
{
	struct perf_event_attr attr = { PERF_TYPE_TRACEPOINT, .config = (uint64_t)tracepoint };

	return add_counter(&process->counters, attr, (pid_t)process->pid);
}

int anchors_add_tracepoint(struct anchors *anchors, uint64_t tracepoint)
{
	int err = id_list_add(&anchors->tracepoints, (int)tracepoint);
	struct anchored *process;

	TABLE_FOREACH(process, &anchors->processes)
		err = err ?: anchor(process, (int)tracepoint);
	return err;
}

static int add_process(struct anchors *anchors, uint32_t pid, uint32_t twin)
{
	struct anchored *process;
	int err = 0;

	if (anchors->pinned || table_get(&anchors->processes, pid))
		return 0;
	process = calloc(1, sizeof(*process));
	if (!process || table_put(&anchors->processes, pid, process)) {
		free(process);
		return -ENOMEM;
	}
	*process = (struct anchored){ pid, twin };
	for (size_t i = 0; i < anchors->tracepoints.count && !err; i++)
		err = anchor(process, anchors->tracepoints.ids[i]);
	process->since = clock_now();
	return err;
}

int anchors_add_target(struct anchors *anchors, const struct target *target, struct error *error)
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
		err = add_counter(&anchors->pins, pin, threads.ids[i]);
	id_list_release(&threads);
	anchors->pinned = !err;
	err = err == -EINVAL ? 0 : err;
	for (size_t i = 0; i < target->pids.count && !err; i++)
		err = add_process(anchors, (uint32_t)target->pids.ids[i], 0);
	return err ? counter_explain(err, "the uprobes", error) : 0;
}

/* When the last of an exiting task's relatives got its anchor. */
static uint64_t relatives_anchored(const struct anchors *anchors, const struct task_record *exit)
{
	const struct anchored *process;
	uint64_t latest = 0;

	TABLE_FOREACH(process, &anchors->processes) {
		if (process->pid == exit->pid || process->pid == exit->parent_pid ||
		    process->twin == exit->pid)
			latest = MAX(latest, process->since);
	}
	return latest;
}

static int take_exit(struct anchors *anchors, const struct task_record *exit,
		     const struct sink *sink)
{
	struct event gap = { exit->time, EVENT_GAP,
			     .gap = { relatives_anchored(anchors, exit), .frees = 1 } };

	if (gap.gap.until <= exit->time)
		return 0;
	notes_say(anchors->warnings,
		  "a task ended just after its relative was born, which may have lost its probes "
		  "for a moment\n  Linux 6.12 and later have no such window");
	anchors->warnings = NULL;
	return sink_take(sink, &gap);
}

int anchors_follow(struct anchors *anchors, const struct task_record *task, uint32_t ended,
		   const struct sink *sink)
{
	const struct anchored *parent = table_get(&anchors->processes, task->parent_pid);

	if (task->change == TASK_FORK)
		return add_process(anchors, task->pid,
				   parent && parent->since > task->time ? parent->pid : 0);
	if (task->change != TASK_EXIT)
		return 0;
	if (ended)
		free_anchored(table_take(&anchors->processes, task->pid));
	return take_exit(anchors, task, sink);
}
