/* The uprobe engine: breakpoints in the allocator of a running process, or of a command. */
#pragma once

#include "engine.h"
#include "option.h"

extern const struct engine_hooks uprobe_hooks;

/* All that it points to outlives the source. */
struct uprobe_options {
	char *const *command; /* or NULL, with pids */
	const struct option_list *pids;
	const struct option_list *debug_dirs;
	struct stack_table *stacks;
	const struct log *notes, *warnings;
	uint64_t stack_copy; /* bytes; 0 for the default */
	uint64_t max_overhead; /* a percentage; 0 for no limit */
	bool children; /* that exist already */
	bool wants_mmap, wants_rss, wants_comms, wants_processes;
};

/* Refuses a `stack_copy` that is too large. */
int uprobe_check_stack_copy(uint64_t size, struct error *error);

/* Refuses a target in which it finds no allocator. */
int uprobe_open(struct source **source, const struct uprobe_options *options, struct error *error);
