/* SPDX-License-Identifier: GPL-2.0 */
/* A run holds all that the framework does for one monitor. It belongs to the tracing thread. */
#pragma once

#include "chosen_processes.h"
#include "cli/command.h"
#include "memory_guard.h"
#include "ptrace/watchdog.h"
#include "scan/inspector.h"
#include "target_ends.h"
#include "worker.h"
#include "workload.h"

struct run_options {
	uint64_t duration;
	uint64_t max_events;
	uint64_t verbosity;
	bool quiet;
};

/* A consumer asks these of the source. */
struct run_needs {
	struct option_list debug_dirs;
	const struct suppressions *suppressions;
	bool stacks, comms, rss, caches, processes;
	bool takes_any; /* The run may go on without those of its processes that are declined. */
};

struct run {
	const struct monitor *monitor;
	const struct arguments *arguments;
	const struct run_options *options;
	char *const *command; /* This is NULL if there is nothing to launch. */
	struct stack_table *stacks;
	uint64_t max_memory;
	const struct log *notes; /* These are silent under -q. */
	const struct log
		*warnings; /* These tell what limits the evidence, and become events too. */

	/* The consumer sets these. */
	void *state;
	struct run_needs needs;
	const struct live_view *live; /* This is optional. */
	uint64_t events; /* These count towards -N. */
	uint64_t next_tick;
	bool over;

	/* The monitor sets these. */
	struct source *source;
	struct inspector *inspector; /* This is optional. */
	struct chosen_processes chosen; /* These are the running processes to attach to. */
	struct memory_guard memory_guard;
	struct target_ends ends;
	/* This is optional. It runs in the command's process, just before the exec. */
	void (*prepare_command)(void);
	bool command_waits; /* The command waits for us for as long as we are stopped. */

	/* The pump has its source once the monitor and the consumer have been set up. */
	struct pump pump;
	struct watchdog watchdog;
	uint64_t suspend_deadline; /* Until then, we stop too if the command obeys a Ctrl-Z. */
	struct signals signals;
	struct workload workload;
	struct worker *worker;
	struct run_log *log;
	bool consumer_started;
	bool stopped; /* The source has stopped. */
};

/* Makes a command of a monitor. */
void run_make_command(const struct monitor *monitor, struct command *command);

/* Every event comes in this way. It is a sink's take(), with the run as its context. */
int run_take(void *context, const struct event *event);
/* Delivers all that has happened so far, and with `inspect`, what the inspector finds now. */
int run_catch_up(struct run *run, bool inspect);
/* Tells the user of a gap, as the original perf-prof does. */
void run_report_loss(const struct run *run, const struct event *gap);
/* Waits for the worker's last job; then this thread may name frames. Returns false if any failed.
 */
bool run_finish_jobs(struct run *run);
/* Puts off the SIGCONT that ends a stop of ours, if the command would wait for its end. */
void run_feed_watchdog(struct run *run);
/* Stops us with the command, if a Ctrl-Z has stopped that. Returns whether it had. */
bool run_suspend_with_command(struct run *run);
/* Drives the source and the consumer until the run is over, and then stops the source. */
int run_loop(struct run *run);

static inline bool run_has_enough_events(const struct run *run)
{
	return run->options->max_events && run->events >= run->options->max_events;
}
