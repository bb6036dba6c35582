/* SPDX-License-Identifier: GPL-2.0 */
/* Prints events on the worker. If that falls too far behind, events are left out and counted. */
#pragma once

#include "codec/buffer.h"
#include "run.h"

/* Start with { run, out }. It must outlive the worker's jobs. */
struct event_log {
	struct run *run;
	FILE *out;
	bool stacks;
	struct buffer batch;
	uint64_t left_out;
	_Atomic size_t waiting; /* The worker holds this many bytes. */
	_Atomic int failure; /* The first write that failed left this negative errno. */
};

int event_log_add(struct event_log *log, const struct event *event);
/* Hands what has been added to the worker. Once the source has stopped, tells what was left out. */
int event_log_flush(struct event_log *log);
