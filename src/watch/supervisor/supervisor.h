/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The supervisor finds the targets, keeps one tracer for each, and passes what they send on to the
 * HTTP process. It never reads a request, touches a target or writes to the disk.
 */
#pragma once

#include "error.h"
#include "proc/choice.h"
#include "watch/watch_options.h"

/* Runs the service until a signal or --duration ends it. Returns the exit status, or -errno. */
int supervisor_run(const struct watch_options *options, const struct choice *choice,
		   struct error *error);
