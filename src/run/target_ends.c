// SPDX-License-Identifier: GPL-2.0
/* A target's name is read at the start and after an exec, since nothing is left at its end. */
#include "target_ends.h"

#include <stdlib.h>
#include <string.h>

#include "model/calls.h"
#include "proc/end_watch.h"
#include "run.h"
#include "util/array.h"
#include "util/clock.h"

#define POLL_PERIOD (250 * MILLISECOND)

struct watched_target {
	pid_t pid;
	struct end_watch *watch;
	char *name;
};

/* The target takes `name`, which may be NULL. */
static int add_target(struct target_ends *ends, pid_t pid, bool is_child, char *name)
{
	struct watched_target target = { pid, end_watch_open(pid, is_child), name };

	if (target.watch && !ARRAY_PUSH(ends->targets, ends->count, ends->capacity, target))
		return 0;
	end_watch_close(target.watch);
	free(name);
	return -ENOMEM;
}

int target_ends_add(struct target_ends *ends, pid_t pid)
{
	return add_target(ends, pid, false, process_name(pid));
}

int target_ends_start(struct run *run)
{
	struct target_ends *ends = &run->ends;
	int err = 0;

	for (size_t i = 0; !err && i < ends->pids.count; i++)
		err = target_ends_add(ends, ends->pids.ids[i]);
	if (err || !run->workload.pid)
		return err;
	return add_target(ends, run->workload.pid, true, strdup(path_base(run->command[0])));
}

void target_ends_rename(struct run *run, pid_t pid)
{
	for (size_t i = 0; i < run->ends.count && pid != run->workload.pid; i++) {
		struct watched_target *target = &run->ends.targets[i];
		char *name = target->pid == pid ? process_name(pid) : NULL;

		if (!name)
			continue;
		free(target->name);
		target->name = name;
	}
}

pid_t target_ends_oldest_alive(const struct target_ends *ends)
{
	return ends->count ? ends->targets[0].pid : 0;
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
	for (size_t i = 0; !err && i < ends->count;) {
		struct watched_target *target = &ends->targets[i];
		struct event event = { .time = now, .kind = EVENT_ENDING };
		struct ending ending;

		if (!poll_target(&run->workload, target->watch, now, &ending)) {
			i++;
			continue;
		}
		event.pid = ending.pid;
		event.ending.kind = ending.kind;
		event.ending.code = ending.code;
		event.ending.name = target->name;
		err = run_take(run, &event);
		end_watch_close(target->watch);
		free(target->name);
		memmove(target, target + 1, (--ends->count - i) * sizeof(*target));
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
