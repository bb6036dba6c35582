/* SPDX-License-Identifier: GPL-2.0 */
/* Watches the launched command, or the processes that the user has named, for how each ends. */
#pragma once

#include <stdint.h>

#include "perf/target.h"

struct run;

struct target_ends {
	struct id_list pids; /* The monitor adds the processes that it attaches to. */
	struct watched_target *targets; /* These have not ended. */
	size_t count, capacity;
	uint64_t next_poll;
};

/* Call this before tracing starts, and after the command has been forked. */
int target_ends_start(struct run *run);
/* Adds a process that has become a target during the run. */
int target_ends_add(struct target_ends *ends, pid_t pid);
/* Call this when a process may run another program. A launched command keeps the user's word. */
void target_ends_rename(struct run *run, pid_t pid);
/* Returns 0 if every target has ended. */
pid_t target_ends_oldest_alive(const struct target_ends *ends);
/* Delivers an EVENT_ENDING for each target that has ended since the last call. */
int target_ends_poll(struct run *run, uint64_t now);
void target_ends_release(struct target_ends *ends);
