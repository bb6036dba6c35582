/* The run lasts for as long as any target does, so a server may outlive its first process. */
#include "later_targets.h"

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
	struct error why;
	int err = 0;

	if (!heap_find_process(&inject->reader.heap, pid) && !layout_is_ours(inject, pid))
		err = injection_attach(inject, pid, false, &why);
	if (err)
		return warn_untraced(inject, pid, err, &why);
	id_list_drop(targets, has_ended, NULL);
	err = id_list_include(targets, pid);
	return err ? err : 1;
}
