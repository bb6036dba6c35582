/*
 * A monitor is policy: it decides what to trace and what that means, and opens the source that
 * does it. The run loop, the matcher and the reports are the same for all of them.
 */
#pragma once

#include <stdio.h>

#include "option.h"
#include "source.h"

struct matcher;

/* What the program lends to a monitor. All of it outlives the source. */
struct monitor_context {
	const void *options; /* the monitor's own options struct */
	char *const *command; /* to be launched; or NULL */
	const struct option_list *debug_dirs;
	struct stack_table *stacks;
	struct matcher *const *matcher; /* set once the source has been opened */
	const struct log *notes; /* silenced by -q */
	const struct log *warnings; /* never silenced */
	uint64_t verbosity;
	uint64_t max_memory;
	bool wants_stacks; /* a report was asked for that is pointless without them */
	bool wants_comms;
	bool wants_rss;
};

/* How the run loop is to treat this source. All zero unless the monitor says otherwise. */
struct monitor_plan {
	struct source *source;
	bool list_objects; /* the text report shows each object, with its payload */
	bool reclaim_on_loss; /* on a gap, report at once and forget everything */
};

struct monitor {
	const char *name;
	const char *summary; /* in lower case, with no full stop */
	const char *usage; /* what follows the name */
	const struct option_group *options;
	int (*open)(const struct monitor_context *context, struct monitor_plan *plan,
		    struct error *error);
	/* Optional. Answers a command line whose last word is "help". */
	int (*explain)(const struct monitor_context *context, FILE *out, struct error *error);
};

/* Every monitor, then NULL. */
extern const struct monitor *const monitors[];
