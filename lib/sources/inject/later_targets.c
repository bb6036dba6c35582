// SPDX-License-Identifier: GPL-2.0
/* The run lasts for as long as any target does, so a server may outlive its first process. */
#include "later_targets.h"

#include <string.h>

#include "inject_internal.h"
#include "util/base.h"

static bool has_ended(void *context UNUSED, int pid)
{
	return process_has_ended(pid);
}

int inject_add_target(struct source *source, pid_t pid)
{
	struct inject *inject = inject_of(source);
	struct id_list *targets = &inject->reader.heap.target.pids;
	const struct traced_process *traced;
	struct error why;
	int err = 0;

	if (!heap_find_process(&inject->reader.heap, pid) && !layout_is_ours(inject, pid))
		err = injection_attach(inject, pid, false, &why);
	if (err)
		return warn_untraced(inject, pid, err, &why);
	id_list_drop(targets, has_ended, NULL);
	err = id_list_include(targets, pid);
	traced = heap_find_process(&inject->reader.heap, pid);
	if (!err && traced)
		err = id_map_add(&inject->target_programs, traced->program);
	return err ? err : 1;
}

/* A server that makes itself a daemon lives on in a descendant, which runs the same program. */
static int promote_heirs(struct inject *inject)
{
	struct id_list *targets = &inject->reader.heap.target.pids;
	size_t ended = targets->count;

	CLIENT_FOREACH(client, &inject->reader) {
		if (id_map_find(&inject->target_programs, client->traced.program) &&
		    !client->traced.is_muted && id_list_include(targets, client->traced.pid))
			return -ENOMEM;
	}
	/* The ended ones go only if there is an heir, since an empty list would not count as ended.
	 */
	if (targets->count > ended) {
		memmove(targets->ids, targets->ids + ended, (targets->count - ended) * sizeof(int));
		targets->count -= ended;
	}
	return 0;
}

/* A wrapper that we could never trace does not count: it may be about to start its server again. */
static bool has_lost_sight(struct inject *inject)
{
	INJECTED_FOREACH(process, inject) {
		if (!process->is_disarmed)
			return false;
	}
	for (size_t i = 0; i < inject->entered.count; i++) {
		if (!process_has_ended(inject->entered.ids[i]))
			return true;
	}
	return false;
}

/* The processes of -p are meant as they are. Those of a choice stand for a server. */
int targets_check(struct inject *inject)
{
	struct heap_source *heap = &inject->reader.heap;
	bool is_gone = target_is_gone(&heap->target);
	uint64_t now = clock_now();

	if (is_gone && heap->options.takes_any) {
		if (promote_heirs(inject))
			return -ENOMEM;
		is_gone = target_is_gone(&heap->target);
	}
	if (is_gone || !has_lost_sight(inject))
		heap->source.blind_since = 0;
	else if (!heap->source.blind_since)
		heap->source.blind_since = now;
	if (!is_gone)
		inject->targets_ended = 0;
	else if (!inject->targets_ended)
		inject->targets_ended = now;
	heap->source.finished = is_gone && (!heap->options.takes_any || !inject->control->forks ||
					    now >= inject->targets_ended + LAST_FORKS_TIME);
	return 0;
}
