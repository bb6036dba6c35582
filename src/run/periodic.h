/*
 * What a run does over time: snapshots, the top growers, metrics and the recording.
 * The tracing thread only takes profiles. The worker names, formats and writes them.
 */
#pragma once

#include "cli/option_parser.h"
#include "source.h"

struct run;
struct watch;

extern const struct option_group watch_group;

/* Whether the run is recorded, so that a replay may ask for any --at. */
bool watch_records(const struct arguments *arguments);

/* Checks the options against the run's source, and tries each path. Close even after a failure. */
int watch_open(struct watch **result, struct run *run, const struct arguments *arguments,
	       struct error *error);
/* After worker_finish(). */
void watch_close(struct watch *watch);

/* Once the source has started, and before its first event. */
int watch_start(struct watch *watch);

/* SIGUSR2. However many come while a snapshot is being written, one more follows it. */
void watch_ask_for_snapshot(struct watch *watch);

/* When the next turn should come at the latest. */
uint64_t watch_deadline(const struct watch *watch, uint64_t now);
/* Each turn asks how to drain, drains at least so deeply, and then calls watch_act(). */
enum drain watch_plan(struct watch *watch, uint64_t now);
int watch_act(struct watch *watch);

/* Once the source has stopped. `now` is the time of the final report. */
int watch_stop(struct watch *watch, uint64_t now);
