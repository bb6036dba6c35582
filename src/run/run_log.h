/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Prints a run's notes and warnings. Any thread may speak, and none waits for stderr while tracing
 * goes on. A warning of a blind spot also becomes an event, so that reports and files have it.
 */
#pragma once

#include "run.h"

/* Sets run->notes and run->warnings. */
int run_log_open(struct run *run);
void run_log_close(struct run *run);
/* Delivers an EVENT_WARNING or an EVENT_MISSING for all that is new since the last call. */
int run_log_deliver(struct run *run);
