/* Finds the target's descendants that will not ask for us, since they do not have the agent. */
#include <signal.h>

#include "inject_internal.h"
#include "util/base.h"

#define MAX_CHILD_ROUNDS 8
/* No exec takes fewer, and a child of vfork() that only exits takes next to none. */
#define FAULTS_OF_A_PROGRAM 12

/* The descendants that do not have this run's agent, which those born since the attach do. */
static int list_untraced(struct inject *inject, struct id_list *found)
{
	int err = process_tree_descendants(&inject->target.pids, found);
	size_t kept = 0;

	for (size_t i = 0; i < found->count; i++) {
		if (!layout_is_ours(inject, found->ids[i]) && !process_has_ended(found->ids[i]))
			found->ids[kept++] = found->ids[i];
	}
	found->count = kept;
	return err;
}

/* One may fork before we get to it, so this goes on until there are no more. */
int children_attach(struct inject *inject)
{
	bool attaches = inject->options.children;
	size_t count = 1;
	int err = 0;

	for (int round = 1; count && !err; round++) {
		struct id_list children = { 0 };
		struct error why;

		err = list_untraced(inject, &children);
		count = attaches && round < MAX_CHILD_ROUNDS ? children.count : 0;
		if (!err && children.count && !count)
			process_tree_warn_of_children(inject->reader.options.warnings, &children);
		for (size_t i = 0; i < count && !err; i++) {
			pid_t pid = children.ids[i];

			err = warn_untraced(inject, pid, injection_attach(inject, pid, false, &why), &why) ?:
				      id_list_add(&inject->target.pids, pid);
		}
		id_list_release(&children);
	}
	return err;
}

static bool is_client(const struct inject *inject, pid_t pid)
{
	const struct client *client;

	TAILQ_FOREACH(client, &inject->reader.clients, link) {
		if (client->pid == pid)
			return true;
	}
	return false;
}

/* A process that is ending loses its mappings, maybe while we read them. */
static bool lacks_agent(struct inject *inject, pid_t pid)
{
	struct process_layout layout;
	bool lacks = !layout_read(inject, pid, NULL, &layout) && !layout.is_ours &&
		     !thread_is_ending(layout.tid);

	layout_release(&layout);
	return lacks;
}

int children_check(struct inject *inject)
{
	struct id_list found = { 0 };
	size_t kept = 0;
	int err;

	/* Those that we have declined or left out have had their own warning. */
	if (log_has_tracing_gaps(inject->reader.options.warnings) || inject->control->common.strays)
		return 0;
	err = process_tree_descendants(&inject->target.pids, &found);
	for (size_t i = 0; i < found.count; i++) {
		if (!is_client(inject, found.ids[i]) && lacks_agent(inject, found.ids[i]))
			found.ids[kept++] = found.ids[i];
	}
	found.count = kept;
	if (kept)
		process_tree_warn(inject->reader.options.warnings, MISSING_PROCESS, &found,
				  "programs that were started without libc are not traced",
				  "--engine uprobe follows every child, and takes root");
	id_list_release(&found);
	return err;
}

int children_expect(struct inject *inject, pid_t pid)
{
	return id_list_has(&inject->unreaped, pid) ? 0 : id_list_add(&inject->unreaped, pid);
}

/* Returns whether any was gone. */
static bool drop_reaped(struct id_list *pids)
{
	size_t count = pids->count;

	pids->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!kill(pids->ids[i], 0) || errno != ESRCH)
			pids->ids[pids->count++] = pids->ids[i];
	}
	return pids->count < count;
}

/* The kernel adds the page faults of a child to its parent's count when that reaps it. */
void children_check_reaped(struct inject *inject)
{
	const struct client *client, *surprised = NULL;
	bool was_expected = inject->has_reaped;

	TAILQ_FOREACH(client, &inject->reader.clients, link) {
		struct injected_process *process = hashmap_get(&inject->processes, client->serial);
		uint64_t faults =
			client->replaced ? 0 : thread_stat(client->pid, STAT_CHILD_FAULTS);

		if (faults >= process->child_faults + FAULTS_OF_A_PROGRAM)
			surprised = client;
		process->child_faults = MAX(process->child_faults, faults);
	}
	/* One that goes between the two readings is counted only at the next check. */
	inject->has_reaped = drop_reaped(&inject->unreaped);
	drop_reaped(&inject->entered);
	if (surprised && !was_expected && !inject->has_reaped &&
	    !log_has_tracing_gaps(inject->reader.options.warnings))
		ring_reader_warn(
			&inject->reader, MISSING_PROCESS,
			"%s has run a program that was started without libc, and was not traced\n"
			"  --engine uprobe follows every child, and takes root",
			surprised->name);
}
