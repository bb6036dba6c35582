/* SPDX-License-Identifier: GPL-2.0 */
/*
 * When the first process of a container ends, the kernel kills all the others. So if that is us, or
 * a small init that ends when we do, we leave a process behind that does an init's work: it passes
 * signals on to the command, reaps orphans, and ends only when the command and the tracer have.
 */
#pragma once

#include <sys/types.h>

#include "error.h"

/* The tracer tells that process of the command through this. */
struct init_link {
	/* This is set from the fork until the tracer is about to reap the command, and else is 0.
	 */
	_Atomic pid_t command;
	_Atomic int status; /* This is valid once the tracer has reaped the command. */
};

/* Returns only in the tracer. `link` is set to NULL if we are not what keeps a container alive. */
int container_init_start(struct init_link **link, struct error *error);
