/* SPDX-License-Identifier: GPL-2.0 */
/* --record: takes events on the tracing thread, and has the worker write them. */
#pragma once

#include "event.h"
#include "origin.h"
#include "run/worker.h"

struct recorder;

/* Only checks the path, so that a run which fails to start spares an earlier recording. */
int recorder_open(struct recorder **result, const char *path, struct error *error);
/* Call this after worker_finish(). */
void recorder_close(struct recorder *recorder);

/* The worker tells of a failure to write, which ends only the recording. */
int recorder_start(struct recorder *recorder, struct worker *worker, const struct origin *origin,
		   bool lists_objects);
int recorder_take(struct recorder *recorder, const struct event *event);
/* Call this at least twice a second. */
int recorder_tick(struct recorder *recorder, uint64_t now);
int recorder_stop(struct recorder *recorder, uint64_t end_time);
