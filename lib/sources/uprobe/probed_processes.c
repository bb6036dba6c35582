/* Follows the target's forks, execs and exits, and accounts for processes that are missed. */
#include <stdlib.h>

#include "profile.h"
#include "uprobe_internal.h"

/* Delivers the event for each space of a process. */
static int take_in_spaces(struct uprobe *uprobe, uint32_t serial, struct event event)
{
	int err = 0;

	for (enum space_kind kind = 0; kind < SPACE_KINDS && !err; kind++) {
		event.space = space_id(kind, serial);
		if (uprobe->source.origin.spaces & 1U << kind)
			err = sink_take(uprobe->sink, &event);
	}
	return err;
}

static int make_uncertain(struct uprobe *uprobe, const struct probed_process *process,
			  enum uncertainty why, uint64_t time)
{
	return take_in_spaces(uprobe, process->serial,
			      (struct event){ .time = time,
					      .kind = EVENT_UNCERTAIN,
					      .uncertain.reason = why,
					      .pid = process->pid });
}

int processes_take_bypass(struct uprobe *uprobe, const struct process *known,
			  const struct heap_function *function, uint64_t time)
{
	struct probed_process *process = hashmap_get(&uprobe->processes, known->pid);

	if (!process || process->is_bypassed)
		return 0;
	process->is_bypassed = true;
	log_missing(uprobe->options.warnings, MISSING_FREES,
		    "process %u has called %s(), whose frees we cannot see\n"
		    "  its objects are uncertain",
		    process->pid, function->name);
	return make_uncertain(uprobe, process, UNCERTAINTY_BYPASSED, time);
}

/* A process that has gone has only the name that its records gave. */
static int describe(struct uprobe *uprobe, struct probed_process *process, uint64_t time,
		    bool is_running)
{
	struct event event = { .time = time, .kind = EVENT_PROCESS, .pid = process->pid };
	char *text = NULL;
	int err;

	if (process->is_described || !uprobe->options.wants_processes)
		return 0;
	process->is_described = true;
	if (is_running)
		text = process_arguments((pid_t)process->pid) ?: process_name((pid_t)process->pid);
	event.process.arguments = text ?: tasks_comm(uprobe->tasks, process->pid);
	err = take_in_spaces(uprobe, process->serial, event);
	free(text);
	return err;
}

int processes_describe(struct uprobe *uprobe, uint64_t time)
{
	struct probed_process *process;
	int err = 0;

	if (!uprobe->has_new_processes)
		return 0;
	uprobe->has_new_processes = false;
	HASHMAP_FOREACH(process, &uprobe->processes)
		err = err ?: describe(uprobe, process, time, true);
	return err;
}

static int follow(struct uprobe *uprobe, const struct process *known, bool awaits_program)
{
	struct probed_process *process = hashmap_get(&uprobe->processes, known->pid);

	if (process)
		return 0;
	process = malloc(sizeof(*process));
	if (!process || hashmap_put(&uprobe->processes, known->pid, process)) {
		free(process);
		return -ENOMEM;
	}
	*process = (struct probed_process){ known->pid, known->serial, awaits_program };
	uprobe->has_new_processes = true;
	return 0;
}

static int end_process(struct uprobe *uprobe, const struct task_record *task, uint32_t serial)
{
	struct probed_process *process = hashmap_take(&uprobe->processes, task->pid);
	bool exits = task->change == TASK_EXIT;
	struct event event = { .time = task->time,
			       .kind = exits ? EVENT_EXIT : EVENT_EXEC,
			       .pid = task->pid,
			       .tid = task->tid };
	int err = process && exits ? describe(uprobe, process, task->time, false) : 0;

	if (!err && process && uprobe->hides_frees)
		err = make_uncertain(uprobe, process, UNCERTAINTY_BYPASSED, task->time);
	free(process);
	return err ?: take_in_spaces(uprobe, serial, event);
}

static int take_mapping(struct uprobe *uprobe, const struct task_record *task,
			const struct thread *thread)
{
	struct probed_process *process = hashmap_get(&uprobe->processes, task->pid);
	bool is_program = process && process->awaits_program;

	if (*task->mapping.path != '/')
		return 0;
	if (process)
		process->awaits_program = false;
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
	return task->change == TASK_MAP ?
		       take_mapping(uprobe, task, thread) :
		       follow(uprobe, thread->process, task->change == TASK_EXEC);
}

int processes_add_children(struct uprobe *uprobe)
{
	struct id_list children = { 0 };
	int err = process_tree_descendants(&uprobe->target.pids, &children);

	if (!err && children.count && !uprobe->options.children)
		process_tree_warn_of_children(uprobe->options.warnings, &children);
	for (size_t i = 0; !err && uprobe->options.children && i < children.count; i++) {
		err = files_add_child(uprobe, children.ids[i]) ?:
			      id_list_add(&uprobe->target.pids, children.ids[i]);
		err = err == -EPERM ? 0 : err;
	}
	id_list_release(&children);
	return err;
}

int processes_start(struct uprobe *uprobe, bool launching)
{
	const struct id_list *pids = &uprobe->target.pids;
	int err = launching ? 0 : tasks_load(uprobe->tasks, &uprobe->target);

	for (size_t i = 0; i < pids->count && !err && !launching; i++) {
		uint32_t pid = (uint32_t)pids->ids[i];
		const struct thread *thread = tasks_thread(uprobe->tasks, pid, pid);

		if (!thread)
			return -ENOMEM;
		err = follow(uprobe, thread->process, false) ?:
			      files_notice_all(uprobe, thread->process);
	}
	return err;
}

int processes_conclude(struct uprobe *uprobe, uint64_t time)
{
	bool target_ended = target_is_gone(&uprobe->target);
	const struct probed_process *process;
	struct id_list survivors = { 0 };
	int err = 0;

	HASHMAP_FOREACH(process, &uprobe->processes) {
		if (!err && uprobe->hides_frees)
			err = make_uncertain(uprobe, process, UNCERTAINTY_BYPASSED, time);
		if (!err && target_ended && !id_list_has(&uprobe->target.pids, (int)process->pid))
			err = id_list_add(&survivors, (int)process->pid) ?:
				      make_uncertain(uprobe, process, UNCERTAINTY_RUNNING, time);
	}
	if (!err && survivors.count)
		process_tree_warn_of_survivors(uprobe->options.warnings, &survivors);
	id_list_release(&survivors);
	return err;
}

uint64_t processes_resident_bytes(const struct uprobe *uprobe)
{
	const struct probed_process *process;
	uint64_t total = 0;

	HASHMAP_FOREACH(process, &uprobe->processes)
		total += process_resident_bytes((pid_t)process->pid);
	return total;
}
