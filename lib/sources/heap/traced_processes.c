// SPDX-License-Identifier: GPL-2.0
/* The table of traced processes, and the account of those that come before or outlive the run. */
#include <stdlib.h>

#include "heap_source.h"
#include "util/base.h"

void *heap_add_process(struct heap_source *heap, size_t size, pid_t pid, uint32_t serial)
{
	struct traced_process *process = calloc(1, size);

	if (!process)
		return NULL;
	*process = (struct traced_process){ .pid = pid, .serial = serial };
	TAILQ_INSERT_TAIL(&heap->processes, process, link);
	return process;
}

void *heap_find_process(const struct heap_source *heap, pid_t pid)
{
	PROCESS_FOREACH(struct traced_process, process, heap) {
		if (process->pid == pid)
			return process;
	}
	return NULL;
}

void heap_remove_process(struct heap_source *heap, struct traced_process *process)
{
	TAILQ_REMOVE(&heap->processes, process, link);
	free(process);
}

const char *heap_program_of(struct source *source, uint32_t space)
{
	PROCESS_FOREACH(const struct traced_process, process,
			container_of(source, struct heap_source, source)) {
		if (space_id(SPACE_HEAP, process->serial) == space)
			return process->program;
	}
	return NULL;
}

int heap_deliver(const struct heap_source *heap, const struct traced_process *process,
		 struct event event, const struct sink *sink)
{
	int err;

	if (process->is_muted)
		return 0;
	event.pid = (uint32_t)process->pid;
	event.space = space_id(SPACE_HEAP, process->serial);
	err = sink_take(sink, &event);
	event.space = space_id(SPACE_MMAP, process->serial);
	return err || !heap->options.wants_mmap ? err : sink_take(sink, &event);
}

int heap_mark_uncertain(const struct heap_source *heap, const struct traced_process *process,
			enum uncertainty why, uint64_t time, const struct sink *sink)
{
	struct event event = { .time = time, .kind = EVENT_UNCERTAIN, .uncertain.reason = why };

	return heap_deliver(heap, process, event, sink);
}

int heap_take_children(struct heap_source *heap, bool (*is_traced)(void *heap, int pid),
		       int (*attach)(struct heap_source *heap, pid_t pid))
{
	struct id_list children = { 0 };
	int err = process_tree_descendants(&heap->target.pids, &children), count = 0;

	if (is_traced)
		id_list_drop(&children, is_traced, heap);
	if (!attach)
		id_list_drop(&children, heap_leaves_out, heap);
	if (!err && children.count && !attach) {
		blind_spots_add(heap, MISSING_CHILDREN, &children);
		heap_warn_about(heap, (struct blame){ LEFT_OUT_NONE, children.ids[0] },
				MISSING_CHILDREN,
				"the target has children already, which are not traced: %s\n"
				"  --children traces them too",
				process_tree_names(&children).text);
	}
	for (; attach && !err && (size_t)count < children.count; count++) {
		err = attach(heap, children.ids[count]);
		if (!err)
			err = id_list_add(&heap->target.pids, children.ids[count]);
		else if (err == -EPERM)
			err = 0;
	}
	id_list_release(&children);
	return err ? err : count;
}

void heap_warn_of_survivors(struct heap_source *heap, enum left_out_reason whose, const char *who,
			    bool are_several)
{
	heap_warn_about(
		heap, (struct blame){ whose, CAUSE_UNKNOWN }, MISSING_SURVIVORS,
		"%s %s still running after the target had ended\n"
		"  a survivor's leaks are not known: have the target wait for it, or attach to it with -p",
		who, are_several ? "were" : "was");
}

int heap_account_for_survivors(struct heap_source *heap, uint64_t time, const struct sink *sink)
{
	struct id_list survivors = { 0 };
	int err = heap_report_left_out(heap, time, sink);

	PROCESS_FOREACH(const struct traced_process, process, heap) {
		if (err || !heap_minds_survivor(process) ||
		    id_list_has(&heap->target.pids, process->pid))
			continue;
		err = id_list_add(&survivors, process->pid);
		if (!err)
			err = heap_mark_uncertain(heap, process, UNCERTAINTY_RUNNING, time, sink);
	}
	if (!err && survivors.count)
		heap_warn_of_survivors(heap, LEFT_OUT_NONE, process_tree_names(&survivors).text,
				       survivors.count > 1);
	id_list_release(&survivors);
	return err;
}
