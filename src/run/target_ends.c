/* A target's name is read at the start, since nothing is left to read at its end. */
#include "target_ends.h"

#include <stdlib.h>
#include <string.h>

#include "model/calls.h"
#include "proc/end_watch.h"
#include "run.h"
#include "util/clock.h"

#define POLL_PERIOD (250 * MILLISECOND)

struct watched_target {
	struct end_watch *watch; /* This is NULL once the target has ended. */
	char *name;
};

int target_ends_start(struct run *run)
{
	struct target_ends *ends = &run->ends;
	bool launched = run->workload.pid != 0;

	if (launched && id_list_add(&ends->pids, run->workload.pid))
		return -ENOMEM;
	if (!ends->pids.count)
		return 0;
	ends->targets = calloc(ends->pids.count, sizeof(*ends->targets));
	if (!ends->targets)
		return -ENOMEM;
	for (size_t i = 0; i < ends->pids.count; i++) {
		struct watched_target *target = &ends->targets[ends->count++];
		pid_t pid = ends->pids.ids[i];

		target->name = launched ? strdup(path_base(run->command[0])) : process_name(pid);
		target->watch = end_watch_open(pid, launched);
		if (!target->watch)
			return -ENOMEM;
	}
	return 0;
}

static bool poll_target(const struct workload *workload, struct end_watch *watch, uint64_t now,
			struct ending *ending)
{
	if (!workload->pid)
		return end_watch_poll(watch, now, ending);
	return end_watch_poll_child(watch, now, workload->exited ? &workload->end : NULL, ending);
}

int target_ends_poll(struct run *run, uint64_t now)
{
	struct target_ends *ends = &run->ends;
	int err = 0;

	if (now < ends->next_poll && !run->stopped)
		return 0;
	ends->next_poll = now + POLL_PERIOD;
	for (size_t i = 0; !err && i < ends->count; i++) {
		struct watched_target *target = &ends->targets[i];
		struct event event = { .time = now, .kind = EVENT_ENDING };
		struct ending ending;

		if (!target->watch || !poll_target(&run->workload, target->watch, now, &ending))
			continue;
		end_watch_close(target->watch);
		target->watch = NULL;
		event.pid = ending.pid;
		event.ending.kind = ending.kind;
		event.ending.code = ending.code;
		event.ending.name = target->name;
		err = run_take(run, &event);
	}
	return err;
}

void target_ends_release(struct target_ends *ends)
{
	for (size_t i = 0; i < ends->count; i++) {
		end_watch_close(ends->targets[i].watch);
		free(ends->targets[i].name);
	}
	free(ends->targets);
	id_list_release(&ends->pids);
}
