// SPDX-License-Identifier: GPL-2.0
/* Asks runtime_scan.c for the blocks that a process's runtime keeps, and delivers them. */
#include "proc/proc.h"
#include "runtime_scan.h"
#include "traced_internal.h"
#include "util/clock.h"

int runtime_blocks_find(struct runtime_blocks *runtime, const struct process_files *files,
			pid_t tid)
{
	const struct heap_inspector *inspector = runtime->inspector;
	struct runtime_query query = {
		.files = files,
		.tid = tid,
		.live = inspector->base.live,
		.space = runtime->process->space,
		.sample_interval = inspector->base.pump->source->origin.sample_interval,
		.has_older_blocks = !inspector->launched,
	};

	runtime->found.count = 0;
	runtime->was_searched = true;
	return runtime_scan(&query, &runtime->found, &runtime->state);
}

void runtime_blocks_deliver(const struct runtime_blocks *runtime, uint64_t time)
{
	struct event event = inspected_event(runtime->process, EVENT_RUNTIME_BLOCK, time);

	for (size_t i = 0; i < runtime->found.count; i++) {
		event.address = runtime->found.ranges[i].start;
		pump_deliver(runtime->inspector->base.pump, &event);
	}
}

void runtime_state_set(struct heap_inspector *inspector, struct inspected_process *process,
		       enum runtime_state state)
{
	struct event event = inspected_event(process, EVENT_RUNTIME_STATE, clock_now());

	event.runtime.state = state;
	if (process->runtime_state != state)
		pump_deliver(inspector->base.pump, &event);
	process->runtime_state = state;
}

void runtime_blocks_finish(struct runtime_blocks *runtime)
{
	if (runtime->was_searched)
		runtime_state_set(runtime->inspector, runtime->process, runtime->state);
	else if (inspected_has_blocks(runtime->inspector, runtime->process))
		runtime_state_set(runtime->inspector, runtime->process, RUNTIME_UNREAD);
	range_list_release(&runtime->found);
}

struct runtime_files {
	struct process_files files;
	struct file_cache *cache;
	pid_t tid;
};

static int load_files(void *data)
{
	struct runtime_files *job = data;
	int err = process_files_load(&job->files, job->cache, job->tid, false);

	return err == -ENOMEM ? err : runtime_scan_prepare(&job->files);
}

void runtime_blocks_inspect(struct heap_inspector *inspector, struct inspected_process *process)
{
	struct runtime_files job = { .cache = &inspector->files,
				     .tid = process_live_thread(process->pid) };
	struct runtime_blocks runtime = { inspector, process };

	if (!pump_run_job(inspector->base.pump, load_files, &job) && !process->exited &&
	    !runtime_blocks_find(&runtime, &job.files, job.tid))
		runtime_blocks_deliver(&runtime, clock_now());
	runtime_blocks_finish(&runtime);
	process_files_release(&job.files);
}
