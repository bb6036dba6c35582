/*
 * What a run does over time: snapshots, the top growers, metrics and the recording.
 * The tracing thread only takes profiles. The worker names, formats and writes them.
 */
#pragma once

#include "cli/option_parser.h"
#include "source.h"

struct run;
struct periodic;

extern const struct option_group periodic_group;

/* Whether the run is recorded, so that a replay may ask for any --at. */
bool periodic_records(const struct arguments *arguments);

/* Checks the options against the run's source, and tries each path. Close even after a failure. */
int periodic_open(struct periodic **result, struct run *run, const struct arguments *arguments,
		  struct error *error);
/* After worker_finish(). */
void periodic_close(struct periodic *periodic);

/* Once the source has started, and before its first event. */
int periodic_start(struct periodic *periodic);

/* SIGUSR2. However many come while a snapshot is being written, one more follows it. */
void periodic_ask_for_snapshot(struct periodic *periodic);

/* When the next turn should come at the latest. */
uint64_t periodic_deadline(const struct periodic *periodic, uint64_t now);
/* Each turn asks how to drain, drains at least so deeply, and then calls periodic_act(). */
enum drain periodic_plan(struct periodic *periodic, uint64_t now);
int periodic_act(struct periodic *periodic);

/* Once the source has stopped. `now` is the time of the final report. */
int periodic_stop(struct periodic *periodic, uint64_t now);
