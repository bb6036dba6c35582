/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a run does over time: snapshots, the top growers, metrics and the recording.
 * The tracing thread only takes profiles. The worker names, formats and writes them.
 */
#pragma once

#include "leaks.h"

struct periodic;

extern const struct option_group periodic_group;

/* Tells whether the run is recorded, so that a replay may ask for any --at. */
bool periodic_records(const struct arguments *arguments);

/* Checks the options against the run's source, and tries each path. Close even after a failure. */
int periodic_open(struct periodic **result, struct leaks *leaks, struct error *error);
/* Call this after worker_finish(). */
void periodic_close(struct periodic *periodic);

/* Call this once the source has started, and before its first event. */
int periodic_start(struct periodic *periodic);

/* Serves SIGUSR2. However many come while a snapshot is being written, only one more follows it. */
void periodic_ask_for_snapshot(struct periodic *periodic);

int periodic_tick(struct periodic *periodic, uint64_t now);
/* Call this once the source has stopped. `now` is the time of the final report. */
int periodic_stop(struct periodic *periodic, uint64_t now);
