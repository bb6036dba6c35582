// SPDX-License-Identifier: GPL-2.0
/* Finds the target's descendants that will not ask for us, since they do not have the agent. */
#include <signal.h>

#include "inject_internal.h"
#include "util/base.h"

#define UPROBE_ADVICE "  --engine uprobe follows every child, and takes root"
#define MAX_CHILD_ROUNDS 8
/*
 * No exec takes fewer page faults than this, and a child of vfork() that only exits takes next to
 * none.
 */
#define FAULTS_OF_A_PROGRAM 12

/* A descendant that was born since the attach has this run's agent already. */
static bool needs_no_attach(void *source, int pid)
{
	return layout_is_ours(inject_of(source), pid) || process_has_ended(pid);
}

static int attach_child(struct heap_source *heap, pid_t pid)
{
	struct inject *inject = inject_of(&heap->source);
	struct error why;

	return warn_untraced(inject, pid, injection_attach(inject, pid, false, &why), &why);
}

/* The page faults of a child that we know of are no surprise, once its parent has reaped it. */
static int expect_reaping(struct inject *inject, const struct id_list *pids)
{
	int err = 0;

	for (size_t i = 0; !err && i < pids->count; i++)
		err = id_list_include(&inject->unreaped, pids->ids[i]);
	return err;
}

/* A child may fork before we get to it, so this goes on until there are no more. */
int children_attach(struct inject *inject)
{
	struct heap_source *heap = &inject->reader.heap;
	struct id_list children = { 0 };
	int count = 1, err = process_tree_descendants(&heap->target.pids, &children);

	if (!err)
		err = expect_reaping(inject, &children);
	id_list_release(&children);
	if (err)
		return err;
	for (int round = 1; count > 0; round++) {
		bool attaches = heap->options.children && round < MAX_CHILD_ROUNDS;

		count = heap_take_children(heap, needs_no_attach, attaches ? attach_child : NULL);
	}
	return count;
}

/* A process that is ending loses its mappings, maybe while we read them. */
static bool is_accounted_for(void *context, int pid)
{
	struct inject *inject = context;
	struct process_layout layout = { 0 };
	bool is_known = heap_find_process(&inject->reader.heap, pid) ||
			layout_read(inject, pid, NULL, &layout) || layout.is_ours ||
			thread_is_ending(layout.tid);

	layout_release(&layout);
	return is_known;
}

static bool is_traced(void *heap, int pid)
{
	return heap_find_process(heap, pid) != NULL;
}

/* A stray has not told us who it is, so it may be any descendant that we do not trace. */
static int check_strays(struct inject *inject)
{
	struct heap_source *heap = &inject->reader.heap;
	uint32_t strays = atomic_load(&inject->control->common.strays);
	struct id_list suspects = { 0 };
	int err;

	if (strays == inject->strays)
		return 0;
	inject->strays = strays;
	err = process_tree_descendants(&heap->target.pids, &suspects);
	id_list_drop(&suspects, is_traced, heap);
	blind_spots_add(heap, MISSING_PROCESS, &suspects);
	heap_warn_about(heap, (struct blame){ LEFT_OUT_NONE, CAUSE_GONE }, MISSING_PROCESS,
			STRAY_WARNING);
	id_list_release(&suspects);
	return err;
}

int children_check(struct inject *inject)
{
	struct id_list found = { 0 };
	int err = check_strays(inject);

	if (err)
		return err;
	blind_spots_review(&inject->reader.heap);
	/* Children that we have declined or left out have had their own warning. */
	if (heap_has_blind_spot(&inject->reader.heap))
		return 0;
	err = process_tree_descendants(&inject->reader.heap.target.pids, &found);
	id_list_drop(&found, is_accounted_for, inject);
	if (!err)
		err = expect_reaping(inject, &found);
	id_list_drop(&found, heap_leaves_out, &inject->reader.heap);
	blind_spots_add(&inject->reader.heap, MISSING_PROCESS, &found);
	if (found.count)
		heap_warn_about(
			&inject->reader.heap, (struct blame){ LEFT_OUT_NONE, found.ids[0] },
			MISSING_PROCESS,
			"programs that were started without libc are not traced: %s\n" UPROBE_ADVICE,
			process_tree_names(&found).text);
	id_list_release(&found);
	return err;
}

static bool is_reaped(void *context UNUSED, int pid)
{
	return kill(pid, 0) && errno == ESRCH;
}

/* The kernel adds the page faults of a child to its parent's count when that reaps it. */
void children_check_reaped(struct inject *inject)
{
	const struct client *surprised = NULL;
	bool was_expected = inject->has_reaped;

	INJECTED_FOREACH(process, inject) {
		const struct client *client = &process->client;
		uint64_t faults =
			client->replaced ? 0 : thread_stat(client->traced.pid, STAT_CHILD_FAULTS);

		if (faults >= process->child_faults + FAULTS_OF_A_PROGRAM)
			surprised = client;
		process->child_faults = MAX(process->child_faults, faults);
	}
	/* A child that goes between the two readings is counted only at the next check. */
	inject->has_reaped = id_list_drop(&inject->unreaped, is_reaped, NULL);
	id_list_drop(&inject->entered, is_reaped, NULL);
	if (surprised && !was_expected && !inject->has_reaped &&
	    !heap_has_blind_spot(&inject->reader.heap))
		heap_warn_about(
			&inject->reader.heap, (struct blame){ LEFT_OUT_NONE, CAUSE_GONE },
			MISSING_PROCESS,
			"%s has run a program that was started without libc, and was not traced\n" UPROBE_ADVICE,
			surprised->traced.program);
}
