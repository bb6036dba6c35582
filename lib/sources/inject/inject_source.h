/* The inject engine: maps the agent into a process, and patches its allocator's entries. */
#pragma once

#include "sources/preload/preload_source.h"

/* All that it points to outlives the source. preload_hooks serves its scans. */
struct inject_options {
	struct preload_options agent; /* with no command, if there are pids */
	const struct option_list *pids;
	const struct log *notes;
	const struct log *console; /* for what must be said after the run, or after our death */
	bool children; /* that exist already */
};

/*
 * Restores the entries that a killed run has left patched in these processes, where a uprobe would
 * now crash them. Fails if a run is still tracing one.
 */
int inject_remove_leftovers(const struct option_list *pids, bool children, struct error *error);

/* Refuses a command whose program is known to have no allocator. A process is judged at start. */
int inject_open(struct source **source, const struct inject_options *options, struct error *error);
