/* SPDX-License-Identifier: GPL-2.0 */
/* What the heap monitor asks of an engine. Each engine heeds the options that concern it. */
#pragma once

#include "engine.h"
#include "option.h"
#include "perf/target.h"

/* All that it points to outlives the source. */
struct engine_options {
	char *const *command; /* NULL if there are pids */
	const struct id_list *pids;
	const char *name; /* what the origin calls the target */
	const struct option_list *debug_dirs;
	const struct option_list *skip, *only; /* the patterns of these options */
	struct stack_table *stacks;
	const struct log *notes, *warnings;
	const struct log *console; /* for what must be said after the run, or after our death */
	uint64_t sample_interval; /* or 0 */
	uint64_t stack_copy; /* how many bytes a uprobe copies; 0 for the default */
	uint64_t max_overhead; /* the percentage that uprobes may take; 0 for no limit */
	bool children; /* also attach to the descendants that exist already */
	bool takes_any; /* it is enough to attach to one of the pids; the others get a warning */
	bool wants_mmap, wants_rss, wants_comms, wants_scan;
};
