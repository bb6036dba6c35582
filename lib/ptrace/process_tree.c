/* Reads the tree from /proc/PID/task/TID/children. */
#include "process_tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/base.h"
#include "util/slurp.h"

#define MAX_NAMED 8

struct tree_walk {
	pid_t pid;
	const struct id_list *roots;
	struct id_list *found;
};

int process_tree_parse(struct target *target, const struct option_list *pids, char text[64],
		       struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < pids->count && !err; i++)
		err = target_add_pids(target, pids->items[i], error);
	if (!err && id_list_has(&target->pids, getpid()))
		return error_usage(error, "process %d is this very tracer", getpid());
	if (!err && target->pids.count)
		snprintf(text, 64, "process %d%s", target->pids.ids[0],
			 target->pids.count > 1 ? " and others" : "");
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
		    !id_list_has(walk->found, child) && !process_has_ended(child))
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

void process_tree_warn(const struct log *warnings, enum missing_reason reason,
		       const struct id_list *pids, const char *what, const char *advice)
{
	char list[MAX_NAMED * 40 + 40] = "";
	size_t length = 0;

	for (size_t i = 0; i < MIN(pids->count, MAX_NAMED); i++) {
		char *name = process_name(pids->ids[i]);

		length += (size_t)snprintf(list + length, sizeof(list) - length, "%s%d (%.19s)",
					   i ? ", " : "", pids->ids[i], name ?: "gone");
		free(name);
	}
	if (pids->count > MAX_NAMED)
		snprintf(list + length, sizeof(list) - length, " and %zu more",
			 pids->count - MAX_NAMED);
	log_missing(warnings, reason, "%s: %s\n  %s", what, list, advice);
}

void process_tree_warn_of_children(const struct log *warnings, const struct id_list *pids)
{
	process_tree_warn(warnings, MISSING_CHILDREN, pids,
			  "the target has children already, which are not traced",
			  "--children traces them too");
}

void process_tree_warn_of_survivors(const struct log *warnings, const struct id_list *pids)
{
	process_tree_warn(
		warnings, MISSING_SURVIVORS, pids,
		"the target has ended before its descendants, whose objects are uncertain",
		"have it wait for them, or attach to them with -p");
}
