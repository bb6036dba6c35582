// SPDX-License-Identifier: GPL-2.0
/*
 * Follows forks, execs, renames, mappings and exits.
 *
 * A thread goes on allocating for a while after its exit record, so it is forgotten only once
 * many others have exited after it. A record may come twice, and means the same the second time.
 */
#include "tasks.h"

#include <fcntl.h>
#include <stdlib.h>

#include "util/base.h"
#include "util/hashmap.h"
#include "util/slurp.h"

#define REMEMBERED_EXITS 1024
#define UNKNOWN_COMM "<...>"

struct tasks {
	struct stack_table *stacks;
	struct dsos *dsos;
	struct hashmap threads, processes;
	struct thread *latest;
	uint32_t serial;
	uint32_t exits[REMEMBERED_EXITS];
	uint64_t exit_count;
};

struct tasks *tasks_new(struct stack_table *stacks, struct dsos *dsos)
{
	struct tasks *tasks = calloc(1, sizeof(*tasks));

	if (tasks) {
		tasks->stacks = stacks;
		tasks->dsos = dsos;
	}
	return tasks;
}

static void put_process(struct tasks *tasks, struct process *process)
{
	if (!process || --process->users)
		return;
	if (hashmap_get(&tasks->processes, process->pid) == process)
		hashmap_take(&tasks->processes, process->pid);
	mappings_free(process->mappings);
	free(process);
}

static void forget(struct tasks *tasks, uint32_t tid)
{
	struct thread *thread = hashmap_take(&tasks->threads, tid);

	if (!thread)
		return;
	thread->process->running -= !thread->exited;
	put_process(tasks, thread->process);
	tasks->latest = NULL;
	free(thread);
}

void tasks_free(struct tasks *tasks)
{
	struct thread *thread;

	if (!tasks)
		return;
	HASHMAP_FOREACH(thread, &tasks->threads)
		put_process(tasks, thread->process);
	hashmap_clear(&tasks->threads, free);
	hashmap_clear(&tasks->processes, NULL);
	free(tasks);
}

/* The caller is the new process's first user. Without a parent, the process has no mappings yet. */
static struct process *add_process(struct tasks *tasks, uint32_t pid, const struct process *parent)
{
	struct process *process = malloc(sizeof(*process));

	if (!process)
		return NULL;
	*process = (struct process){ .pid = pid, .serial = ++tasks->serial, .users = 1 };
	if (tasks->dsos)
		process->mappings = parent ? mappings_fork(parent->mappings, (pid_t)pid) :
					     mappings_new(tasks->dsos, (pid_t)pid);
	if ((process->mappings || !tasks->dsos) && !hashmap_put(&tasks->processes, pid, process))
		return process;
	put_process(tasks, process);
	return NULL;
}

static struct process *get_process(struct tasks *tasks, uint32_t pid)
{
	struct process *process = hashmap_get(&tasks->processes, pid);

	if (process) {
		process->users++;
		return process;
	}
	process = add_process(tasks, pid, NULL);
	/* A process that is gone, or that we may not read, just has no names. */
	if (process && process->mappings && mappings_load(process->mappings) == -ENOMEM) {
		put_process(tasks, process);
		return NULL;
	}
	return process;
}

/* Takes over the caller's use of the process, in place of any thread that had this tid. */
static struct thread *add_thread(struct tasks *tasks, uint32_t tid, struct process *process,
				 const struct comm *comm)
{
	struct thread *thread = process && comm ? malloc(sizeof(*thread)) : NULL;

	forget(tasks, tid);
	if (!thread || hashmap_put(&tasks->threads, tid, thread)) {
		free(thread);
		put_process(tasks, process);
		return NULL;
	}
	*thread = (struct thread){ .tid = tid, .comm = comm, .process = process };
	process->running++;
	return thread;
}

static void mark_exited(struct tasks *tasks, struct thread *thread)
{
	uint32_t *slot = &tasks->exits[tasks->exit_count++ % REMEMBERED_EXITS];
	const struct thread *oldest = hashmap_get(&tasks->threads, *slot);

	if (oldest && oldest->exited)
		forget(tasks, *slot);
	*slot = thread->tid;
	thread->exited = true;
	thread->process->running--;
}

static struct thread *discover(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
	char *name =
		tid ? slurp(AT_FDCWD, NULL, "/proc/%u/task/%u/comm", pid, tid) : strdup("swapper");
	struct thread *thread;

	if (name && *name && name[strlen(name) - 1] == '\n')
		name[strlen(name) - 1] = '\0';
	thread = add_thread(tasks, tid, get_process(tasks, pid),
			    stack_table_comm(tasks->stacks, name ? name : UNKNOWN_COMM));
	if (thread && !name)
		mark_exited(tasks, thread);
	free(name);
	return thread;
}

struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct thread *thread = tasks->latest;

	if (thread && thread->tid == tid)
		return thread;
	thread = hashmap_get(&tasks->threads, tid);
	return tasks->latest = thread ? thread : discover(tasks, pid, tid);
}

const char *tasks_comm(struct tasks *tasks, uint32_t tid)
{
	const struct thread *thread = hashmap_get(&tasks->threads, tid);
	pid_t pid = thread ? 0 : thread_process((pid_t)tid);

	if (pid > 0 || !tid)
		thread = tasks_thread(tasks, (uint32_t)MAX(pid, 0), tid);
	return thread ? thread->comm->name : UNKNOWN_COMM;
}

int tasks_load(struct tasks *tasks, const struct target *target)
{
	struct id_list threads = { 0 };
	int err = target_list_threads(target, &threads);

	for (size_t i = 0; i < threads.count && !err; i++) {
		pid_t pid = thread_process(threads.ids[i]);

		if (pid > 0 && !tasks_thread(tasks, (uint32_t)pid, (uint32_t)threads.ids[i]))
			err = -ENOMEM;
	}
	id_list_release(&threads);
	return err;
}

static int take_fork(struct tasks *tasks, const struct task_record *record)
{
	const struct thread *parent = tasks_thread(tasks, record->parent_pid, record->parent_tid);
	struct process *process;

	if (!parent)
		return -ENOMEM;
	if (record->pid == record->parent_pid)
		process = get_process(tasks, record->pid);
	else
		process = add_process(tasks, record->pid, parent->process);
	return add_thread(tasks, record->tid, process, parent->comm) ? 0 : -ENOMEM;
}

static int take_exec(struct tasks *tasks, const struct task_record *record, uint32_t *ended)
{
	const struct process *old = hashmap_get(&tasks->processes, record->pid);
	const struct comm *comm = stack_table_comm(tasks->stacks, record->comm);

	*ended = old ? old->serial : 0;
	if (!add_thread(tasks, record->tid, add_process(tasks, record->pid, NULL), comm))
		return -ENOMEM;
	return 0;
}

int tasks_take(struct tasks *tasks, const struct task_record *record, uint32_t *ended)
{
	const struct comm *comm;
	struct thread *thread;

	*ended = 0;
	if (record->change == TASK_FORK)
		return take_fork(tasks, record);
	if (record->change == TASK_EXEC)
		return take_exec(tasks, record, ended);
	if (record->change == TASK_EXIT) {
		thread = hashmap_get(&tasks->threads, record->tid);
		if (thread && !thread->exited) {
			mark_exited(tasks, thread);
			*ended = thread->process->running ? 0 : thread->process->serial;
		}
		return 0;
	}
	thread = tasks_thread(tasks, record->pid, record->tid);
	if (!thread)
		return -ENOMEM;
	if (record->change == TASK_MAP) {
		struct mappings *mappings = thread->process->mappings;

		return mappings ? mappings_add(mappings, &record->mapping) : 0;
	}
	comm = stack_table_comm(tasks->stacks, record->comm);

	thread->comm = comm ? comm : thread->comm;
	return comm ? 0 : -ENOMEM;
}
