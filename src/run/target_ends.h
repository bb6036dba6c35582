/* Watches the launched command, or the processes that the user has named, for how each ends. */
#pragma once

#include <stdint.h>

#include "perf/target.h"

struct run;

struct target_ends {
	struct id_list pids; /* The monitor adds the processes that it attaches to. */
	struct watched_target *targets;
	size_t count;
	uint64_t next_poll;
};

/* Call this before tracing starts, and after the command has been forked. */
int target_ends_start(struct run *run);
/* Delivers an EVENT_ENDING for each target that has ended since the last call. */
int target_ends_poll(struct run *run, uint64_t now);
void target_ends_release(struct target_ends *ends);
