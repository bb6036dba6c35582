/*
 * The search for pointers. The run owns the scanner, shows its target every event, and asks for a
 * scan at each snapshot and at the end. The target knows the memory: a process's, or the kernel's.
 * The scanner keeps the rings drained while the target works, and delivers its verdicts as events.
 */
#pragma once

#include "live_view.h"
#include "source.h"

struct option_list;
struct scanner;
struct suppressions;

/*
 * A scan that cannot be made never ends the run: the target calls log_missing(). Only
 * scanner->failure does. All calls come from the tracing thread.
 */
struct scan_target {
	/* The source has started. `child` awaits its exec; 0 if nothing is launched. */
	int (*start)(struct scanner *scanner, pid_t child);
	/* Optional. Sees each event before the consumer does, its own included. */
	int (*take)(struct scanner *scanner, const struct event *event);
	/* Optional. Before every drain, even one inside a scan. */
	int (*before_drain)(struct scanner *scanner);
	/* Optional. After each drain of the run loop, for what cannot wait for a snapshot. */
	void (*poll)(struct scanner *scanner);
	/* The `last` comes after the source's stop_allocations(), and before its stop(). */
	void (*scan)(struct scanner *scanner, bool last);
	void (*close)(struct scan_target *target);
	bool runtime_only; /* it only finds what runtimes keep, and calls nothing unreachable */
};

struct scanner {
	struct scan_target *target; /* NULL if the run does not scan */
	struct source *source;
	const struct live_view *live;
	struct sink sink;
	const struct log *notes, *warnings;
	uint64_t max_memory; /* shared with the live objects */
	bool verbose;
	struct error *error;
	struct stack_table *stacks;
	const struct option_list *debug_dirs;
	const struct suppressions *suppressions; /* to be matched only in a naming job */
	bool (*is_interrupted)(void); /* by a Ctrl-C that the run has yet to read */
	/* Has the thread that names frames call `job`. Its context is the sink's. */
	int (*submit)(void *context, int (*job)(void *data, struct error *error), void *data);
	int failure; /* of the source or the sink */
};

/* Each of these three returns scanner->failure. */
int scanner_drain(struct scanner *scanner, enum drain how);
/* Drains until the deadline, or until `fd` is readable if it is not -1. */
int scanner_wait(struct scanner *scanner, uint64_t deadline, int fd);
int scanner_deliver(struct scanner *scanner, const struct event *event);

/* Drains while `job` runs on a thread of its own. The job may touch nothing but `data`. */
int scanner_run_job(struct scanner *scanner, int (*job)(void *data), void *data);
/* The same on the thread that names frames, which the job may do too. It may be busy for long. */
int scanner_run_naming_job(struct scanner *scanner, int (*job)(void *data), void *data);
