/* One run of a monitor: what run.c sets up, and loop.c drives. */
#pragma once

#include "cli/command.h"
#include "output/output.h"
#include "worker.h"
#include "workload.h"

struct run_options {
	uint64_t duration;
	uint64_t max_events;
	uint64_t verbosity;
	bool quiet;
};

struct run {
	const struct monitor *monitor;
	const struct run_options *options;
	struct signals signals;
	struct stack_table *stacks;
	struct output *output;
	struct monitor_plan plan;
	struct matcher *matcher;
	struct workload workload;
	struct worker *worker;
	struct periodic *periodic;
	struct recorder *recorder; /* or NULL; the watch owns it */
	FILE *event_log; /* -vv: the text's stream; else NULL */

	uint64_t events; /* allocations and frees so far */
	uint64_t skip_until; /* --on-loss reclaim: the end of the latest gap; else 0 */
};

/* Whether evidence is missing in a way that the counts do not show. */
static inline bool run_is_incomplete(const struct run *run)
{
	return run->skip_until || run->plan.source->incomplete;
}

/* Makes a command of a monitor. */
void run_make_command(const struct monitor *monitor, struct command *command);

/* Feeds the matcher until the run is over, and then stops the source. */
int loop_run(struct run *run, struct error *error);
