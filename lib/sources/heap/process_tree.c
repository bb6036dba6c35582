// SPDX-License-Identifier: GPL-2.0
/* Reads the tree from /proc/PID/task/TID/children. */
#include "process_tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/base.h"
#include "util/slurp.h"

struct tree_walk {
	pid_t pid;
	const struct id_list *roots;
	struct id_list *found;
	bool wants_ended;
};

int process_tree_parse(struct target *target, const struct option_list *pids, struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < pids->count && !err; i++)
		err = target_add_pids(target, pids->items[i], error);
	if (!err && id_list_has(&target->pids, getpid()))
		return error_usage(error, "process %d is this very tracer", getpid());
	return err;
}

static int add_children(void *context, pid_t tid)
{
	const struct tree_walk *walk = context;
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/task/%d/children", walk->pid, tid);
	char *rest = text;
	int err = 0;

	for (pid_t child; !err && text && (child = (pid_t)strtol(rest, &rest, 10));) {
		if (child != getpid() && !id_list_has(walk->roots, child) &&
		    !id_list_has(walk->found, child) &&
		    (walk->wants_ended || !process_has_ended(child)))
			err = id_list_add(walk->found, child);
	}
	free(text);
	return err;
}

int process_tree_descendants(const struct id_list *roots, struct id_list *found)
{
	struct tree_walk walk = { 0, roots, found };

	for (size_t i = 0; i < roots->count + found->count; i++) {
		walk.pid = i < roots->count ? roots->ids[i] : found->ids[i - roots->count];
		if (threads_visit(walk.pid, add_children, &walk) == -ENOMEM)
			return -ENOMEM;
	}
	return 0;
}

int process_tree_children(pid_t pid, struct id_list *found)
{
	struct tree_walk walk = { pid, &(struct id_list){ 0 }, found, true };

	return threads_visit(pid, add_children, &walk) == -ENOMEM ? -ENOMEM : 0;
}

struct process_names process_tree_names(const struct id_list *pids)
{
	struct process_names names = { "" };
	char *at = names.text, *end = at + sizeof(names.text);

	for (size_t i = 0; i < MIN(pids->count, MAX_NAMED_PROCESSES); i++) {
		char *name = process_name(pids->ids[i]);

		at += snprintf(at, (size_t)(end - at), "%s%d (%.19s)", i ? ", " : "", pids->ids[i],
			       name ? name : "gone");
		free(name);
	}
	if (pids->count > MAX_NAMED_PROCESSES)
		snprintf(at, (size_t)(end - at), " and %zu more",
			 pids->count - MAX_NAMED_PROCESSES);
	return names;
}
