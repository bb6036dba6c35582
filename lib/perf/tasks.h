/* SPDX-License-Identifier: GPL-2.0 */
/* The threads and processes that an evlist has reported, as of the record being handled. */
#pragma once

#include "perf_record.h"
#include "target.h"

struct tasks;

struct process {
	uint32_t pid;
	uint32_t serial; /* for space_id(): new at each fork and exec */
	struct mappings *mappings; /* NULL unless they are followed */
	uint32_t running; /* threads that have not exited */
	bool announced; /* the source has delivered an EVENT_PROCESS */
	uint32_t users; /* threads that point here */
};

struct thread {
	uint32_t tid;
	bool exited;
	const struct comm *comm;
	struct process *process;
	uint64_t provisional; /* a large kmalloc that the kernel may report a second time */
};

/* With no `dsos`, mappings are not followed. Returns NULL if memory runs out. */
struct tasks *tasks_new(struct stack_table *stacks, struct dsos *dsos);
void tasks_free(struct tasks *tasks);

/* Learns the present threads of a target from /proc, while they are there to be read. */
int tasks_load(struct tasks *tasks, const struct target *target);

/* A thread that is not known yet is looked up in /proc. Returns NULL if memory runs out. */
struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid);
/* Returns the name of a thread, and never NULL. */
const char *tasks_comm(struct tasks *tasks, uint32_t tid);

/*
 * Applies a record. If that ends an address space, by an exec or by the exit of its last thread,
 * *ended is its serial; otherwise 0.
 */
int tasks_take(struct tasks *tasks, const struct task_record *record, uint32_t *ended);
