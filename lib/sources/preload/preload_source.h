/* The preload engine: a launched command and its descendants report their own allocations. */
#pragma once

#include "engine.h"
#include "option.h"

extern const struct engine_hooks preload_hooks;

/* All that it points to outlives the source. */
struct preload_options {
	char *const *command;
	const struct option_list *debug_dirs;
	struct stack_table *stacks;
	const struct log *warnings;
	uint64_t sample_interval; /* or 0 */
	bool wants_mmap, wants_rss, wants_comms, wants_scan;
	bool waits_at_exit; /* for find_exiting(); a scan implies it */
};

/* Refuses a command that is known not to load the library. */
int preload_open(struct source **source, const struct preload_options *options,
		 struct error *error);
