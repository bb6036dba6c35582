/* SPDX-License-Identifier: GPL-2.0 */
/* The process that serves HTTP. It has no rights, and knows only what the supervisor has posted. */
#pragma once

#include "error.h"
#include "watch/child_process.h"

/* Returns once the process has given up its rights, and is ready to answer on `listener`. */
int http_process_start(struct child_process *child, int listener, struct error *error);
