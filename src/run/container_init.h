/*
 * When the first process of a container ends, the kernel kills all the others. So if that is us, or
 * a small init that ends when we do, we leave a process behind that does an init's work: it passes
 * signals on to the command, reaps orphans, and ends only when the command and the tracer have.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "error.h"

/* What the tracer tells that process. */
struct init_link {
	_Atomic pid_t command; /* from its fork until the tracer is about to reap it; or 0 */
	_Atomic int status; /* of the command, once the tracer has reaped it */
};

/* Returns only in the tracer. `link` is set to NULL if we are not what keeps a container alive. */
int container_init_start(struct init_link **link, struct error *error);
