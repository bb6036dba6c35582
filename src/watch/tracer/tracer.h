/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tracer is a child of the supervisor that samples one target, as "heap" or "kmemleak" would. It
 * sends bulletins, writes snapshots, and ends with its target or at SIGTERM.
 */
#pragma once

#include "error.h"
#include "perf/target.h"
#include "watch/child_process.h"
#include "watch/watch_options.h"

struct tracer_job {
	const struct watch_options *options;
	const char *name;
	const struct id_list *pids; /* The oldest is first. The kernel has none. */
};

/* Refuses options that every tracer would refuse. */
int tracer_check(const struct watch_options *options, struct error *error);
/* `state` is a descriptor of the state folder. Returns 0 or a negative errno. */
int tracer_start(struct child_process *child, const struct tracer_job *job, int state);
/* Tells a tracer of another process of its target. Returns 0 or a negative errno. */
int tracer_introduce(const struct child_process *child, pid_t pid);
