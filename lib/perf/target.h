/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A target says whose allocations count: some CPUs, and on them processes, threads, cgroups or
 * everybody.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "error.h"
#include "proc/proc.h"

/* This holds numbers as users list them: "0-3,8", or "12 34" from pidof. A zeroed list is empty. */
struct id_list {
	int *ids;
	size_t count, capacity;
};

/* Appends the numbers in `text`. `what` names the option, for the message. */
int id_list_parse(struct id_list *list, const char *text, const char *what, struct error *error);
int id_list_add(struct id_list *list, int id);
/* Adds the id unless the list has it. */
int id_list_include(struct id_list *list, int id);
bool id_list_has(const struct id_list *list, int id);
/* Removes the ids for which the test holds. Returns whether there were any. */
bool id_list_drop(struct id_list *list, bool (*is_dropped)(void *context, int id), void *context);
void id_list_release(struct id_list *list);

/* A zeroed target is the whole system. */
struct target {
	struct id_list cpus, pids, tids;
	struct id_list cgroup_fds;
};

/* Each checks that what it adds exists. */
int target_add_cpus(struct id_list *cpus, const char *text, const char *what, struct error *error);
int target_add_pids(struct target *target, const char *text, struct error *error);
int target_add_tids(struct target *target, const char *text, struct error *error);
/* `text` lists paths, names under the cgroup mount, or regular expressions over those names. */
int target_add_cgroups(struct target *target, const char *text, struct error *error);
void target_release(struct target *target);

static inline bool target_has_tasks(const struct target *target)
{
	return target->pids.count || target->tids.count;
}

/* Appends the threads that the target has now. A process that is gone adds none. */
int target_list_threads(const struct target *target, struct id_list *threads);
/*
 * Tells whether the target names tasks, and all of them have ended. Their children do not keep it
 * alive.
 */
bool target_is_gone(const struct target *target);

/* `state` is "online" or "possible". */
int cpus_list(struct id_list *cpus, const char *state, struct error *error);

/* Raises the calling thread's priority, so that the target's busy threads cannot starve it. */
void tracer_raise_priority(void);
