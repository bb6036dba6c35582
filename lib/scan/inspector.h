/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An inspector looks into the memory of a run's targets, and delivers what it learns as events.
 * The kernel's scans for pointers. The heap's finds the blocks that runtimes keep, and may also
 * scan. All calls come from the tracing thread.
 */
#pragma once

#include "live_view.h"
#include "sources/pump.h"

struct inspector;
struct option_list;
struct suppressions;

/* What an inspector cannot do never ends the run: it calls log_missing(). */
struct inspector_ops {
	/* The source has started. `child` awaits its exec, or is 0 if nothing is launched. */
	int (*start)(struct inspector *inspector, pid_t child);
	/* Optional. Comes before the command runs. Unlike start(), it may use the pump. */
	void (*before_launch)(struct inspector *inspector);
	/* Optional. Sees each event before the consumer does, its own included. */
	int (*take)(struct inspector *inspector, const struct event *event);
	/* Optional. Comes before every drain, even one inside an inspection. */
	int (*before_drain)(struct inspector *inspector);
	/* Optional. Follows each drain of the run loop, for what cannot wait for a snapshot. */
	void (*poll)(struct inspector *inspector);
	/* Optional. Comes before the source's stop_allocations(). */
	void (*before_end)(struct inspector *inspector);
	/*
	 * Comes before each snapshot, and at the end. The `last` call comes after the source's
	 * stop_allocations(), and before its stop().
	 */
	void (*inspect)(struct inspector *inspector, bool last);
	void (*close)(struct inspector *inspector);
};

struct inspector {
	const struct inspector_ops *ops;

	/* The run lends the rest, before it calls start(). */
	struct pump *pump;
	const struct live_view *live;
	const struct log *notes, *warnings;
	uint64_t max_memory; /* The live objects count towards this too. */
	bool verbose;
	struct stack_table *stacks;
	const struct option_list *debug_dirs;
	/* These may be matched only in a naming job. */
	const struct suppressions *suppressions;
	/* Tells of a Ctrl-C that the run has yet to read. */
	bool (*is_interrupted)(void);
};
