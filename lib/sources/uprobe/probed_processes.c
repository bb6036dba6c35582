// SPDX-License-Identifier: GPL-2.0
/* Follows the target's forks, execs and exits in the table of traced processes. */
#include <limits.h>
#include <stdlib.h>

#include "proc/proc.h"
#include "uprobe_internal.h"

static int mark_bypassed(struct uprobe *uprobe, const struct traced_process *process, uint64_t time)
{
	return heap_mark_uncertain(&uprobe->heap, process, UNCERTAINTY_BYPASSED, time,
				   uprobe->sink);
}

/* Calls come in runs from one process, so the table is seldom searched. */
bool processes_is_muted(struct uprobe *uprobe, const struct process *known)
{
	const struct traced_process *process;

	if (known->serial == uprobe->last_counted)
		return false;
	process = heap_find_process(&uprobe->heap, (pid_t)known->pid);
	if (process && process->program && !process->left_out)
		uprobe->last_counted = known->serial;
	return process && process->is_muted;
}

int processes_take_bypass(struct uprobe *uprobe, const struct process *known,
			  const struct heap_function *function, uint64_t time)
{
	struct probed_process *process = heap_find_process(&uprobe->heap, (pid_t)known->pid);

	if (!process || process->is_bypassed)
		return 0;
	process->is_bypassed = true;
	heap_warn_about(&uprobe->heap, blame_on(&process->traced), MISSING_FREES,
			"%s has called %s(), whose frees we cannot see\n"
			"  its objects are uncertain",
			process_label(process->traced.pid, process->traced.program).text,
			function->name);
	return mark_bypassed(uprobe, &process->traced, time);
}

/* A process that has gone has only the name that its records gave. */
static int describe(struct uprobe *uprobe, struct probed_process *process, uint64_t time,
		    bool is_running)
{
	struct event event = { .time = time, .kind = EVENT_PROCESS };
	pid_t pid = process->traced.pid;
	char *text = NULL;
	int err;

	if (process->is_described)
		return 0;
	process->is_described = true;
	if (is_running && !(text = process_arguments(pid)))
		text = process_name(pid);
	event.process.arguments = text ? text : tasks_comm(uprobe->tasks, (uint32_t)pid);
	err = heap_deliver(&uprobe->heap, &process->traced, event, uprobe->sink);
	free(text);
	return err;
}

int processes_describe(struct uprobe *uprobe, uint64_t time)
{
	int err = 0;

	if (!uprobe->has_new_processes)
		return 0;
	uprobe->has_new_processes = false;
	PROCESS_FOREACH(struct probed_process, process, &uprobe->heap) {
		uprobe->has_new_processes |= process->awaits_program;
		if (!err && !process->awaits_program)
			err = describe(uprobe, process, time, true);
	}
	return err;
}

/* `parent_pid` is that of the process which it was forked from, or 0. */
static int follow(struct uprobe *uprobe, const struct process *known, bool awaits_program,
		  pid_t parent_pid)
{
	const struct traced_process *parent;
	struct probed_process *process;
	char path[PATH_MAX];

	if (heap_find_process(&uprobe->heap, (pid_t)known->pid))
		return 0;
	process =
		heap_add_process(&uprobe->heap, sizeof(*process), (pid_t)known->pid, known->serial);
	if (!process)
		return -ENOMEM;
	process->awaits_program = awaits_program;
	uprobe->has_new_processes = true;
	if (awaits_program)
		return 0;
	parent = heap_find_process(&uprobe->heap, parent_pid);
	if (parent && parent->program)
		return heap_admit(&uprobe->heap, &process->traced, parent->program, parent);
	process_program(process->traced.pid, path, sizeof(path));
	return heap_admit(&uprobe->heap, &process->traced, path, NULL);
}

static int end_process(struct uprobe *uprobe, const struct task_record *task, uint32_t serial)
{
	struct traced_process ended = { .pid = (pid_t)task->pid, .serial = serial };
	struct probed_process *process = heap_find_process(&uprobe->heap, ended.pid);
	bool exits = task->change == TASK_EXIT;
	struct event event = { .time = task->time,
			       .kind = exits ? EVENT_EXIT : EVENT_EXEC,
			       .tid = task->tid };
	int err = process && exits ? describe(uprobe, process, task->time, false) : 0;

	if (!err && process && uprobe->hides_frees)
		err = mark_bypassed(uprobe, &process->traced, task->time);
	if (process) {
		ended.is_muted = process->traced.is_muted;
		heap_remove_process(&uprobe->heap, &process->traced);
	}
	return err ? err : heap_deliver(&uprobe->heap, &ended, event, uprobe->sink);
}

static int take_mapping(struct uprobe *uprobe, const struct task_record *task,
			const struct thread *thread)
{
	struct probed_process *process = heap_find_process(&uprobe->heap, (pid_t)task->pid);
	bool is_program = process && process->awaits_program;
	int err = 0;

	if (*task->mapping.path != '/')
		return 0;
	if (is_program) {
		process->awaits_program = false;
		err = heap_admit(&uprobe->heap, &process->traced, task->mapping.path, NULL);
	}
	if (!err)
		err = heap_report_left_out(&uprobe->heap, task->time, uprobe->sink);
	if (err)
		return err;
	return files_notice(uprobe, thread->process->mappings, (pid_t)task->pid,
			    task->mapping.start, is_program);
}

int processes_take_task(void *context, const struct task_record *task)
{
	struct uprobe *uprobe = context;
	const struct thread *thread;
	uint32_t ended;
	int err = tasks_take(uprobe->tasks, task, &ended);

	if (!err && ended)
		err = end_process(uprobe, task, ended);
	if (err || task->change == TASK_RENAME)
		return err;
	if (task->change != TASK_MAP)
		free(hashmap_take(&uprobe->callers, task->tid));
	if (task->change == TASK_EXIT)
		return 0;
	thread = tasks_thread(uprobe->tasks, task->pid, task->tid);
	if (!thread)
		return -ENOMEM;
	if (task->change == TASK_MAP)
		return take_mapping(uprobe, task, thread);
	return follow(uprobe, thread->process, task->change == TASK_EXEC,
		      task->change == TASK_FORK ? (pid_t)task->parent_pid : 0);
}

int processes_start(struct uprobe *uprobe, bool launching)
{
	const struct id_list *pids = &uprobe->heap.target.pids;
	int err = launching ? 0 : tasks_load(uprobe->tasks, &uprobe->heap.target);

	for (size_t i = 0; i < pids->count && !err && !launching; i++) {
		uint32_t pid = (uint32_t)pids->ids[i];
		const struct thread *thread = tasks_thread(uprobe->tasks, pid, pid);

		if (!thread)
			return -ENOMEM;
		err = follow(uprobe, thread->process, false, 0);
		if (!err)
			err = files_notice_all(uprobe, thread->process);
	}
	return err;
}

int processes_conclude(struct uprobe *uprobe, uint64_t time)
{
	int err = 0;

	PROCESS_FOREACH(const struct traced_process, process, &uprobe->heap) {
		if (!err && uprobe->hides_frees)
			err = mark_bypassed(uprobe, process, time);
	}
	if (!err && target_is_gone(&uprobe->heap.target))
		err = heap_account_for_survivors(&uprobe->heap, time, uprobe->sink);
	return err ? err : heap_conclude_left_out(&uprobe->heap, time, uprobe->sink);
}

uint64_t processes_resident_bytes(const struct uprobe *uprobe)
{
	uint64_t total = 0;

	PROCESS_FOREACH(const struct traced_process, process, &uprobe->heap)
		total += process->is_muted ? 0 : process_resident_bytes(process->pid);
	return total;
}
