/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moves the events of a source into a sink. Whoever has long work to do on the tracing thread does
 * it through the pump, since a full ring would stall the target, or lose its events.
 */
#pragma once

#include "source.h"

struct pump {
	struct source *source;
	struct sink sink;
	/* The next two get the sink's context. The first comes before every drain. */
	int (*before_drain)(void *context);
	/* This has the thread that names frames call `job`. */
	int (*submit)(void *context, int (*job)(void *data, struct error *error), void *data);
	/* Unless this is 0, no wait sleeps past it, so that before_drain() can keep a deadline. */
	uint64_t wake_time;
	/* Once the source or the sink has failed, nothing more is moved. */
	int failure;
	struct error *error;
};

/* Each of these three returns the pump's failure. */
int pump_drain(struct pump *pump, enum drain how);
/* Drains until the deadline, or until `fd` is readable if it is not -1. */
int pump_wait(struct pump *pump, uint64_t deadline, int fd);
/* Gives the sink an event that does not come from the source. */
int pump_deliver(struct pump *pump, const struct event *event);

/* Drains while `job` runs on a thread of its own. The job may touch nothing but `data`. */
int pump_run_job(struct pump *pump, int (*job)(void *data), void *data);
/* Does the same on the thread that names frames, so the job may name them. It may wait for long. */
int pump_run_naming_job(struct pump *pump, int (*job)(void *data), void *data);
