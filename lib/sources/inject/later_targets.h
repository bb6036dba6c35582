/* SPDX-License-Identifier: GPL-2.0 */
/* Lets the targets of the inject engine change while it runs, as those of a service do. */
#pragma once

#include "source.h"

/*
 * Makes a running process a target, and attaches to it unless we have followed it from its parent.
 * Returns 1 if it is traced. Returns 0 if it has ended, or is declined with a warning.
 */
int inject_add_target(struct source *source, pid_t pid);
