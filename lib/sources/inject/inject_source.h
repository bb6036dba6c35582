/* SPDX-License-Identifier: GPL-2.0 */
/* The inject engine: maps the agent into a process, and patches its allocator's entries. */
#pragma once

#include "sources/heap/engine_options.h"

/*
 * Restores the entries that a killed run has left patched in these processes, where a uprobe would
 * now crash them. Fails if a run is still tracing one.
 */
int inject_remove_leftovers(const struct id_list *roots, bool children, struct error *error);

/* Refuses a command whose program is known to have no allocator. A process is judged at start. */
int inject_open(struct source **source, const struct engine_options *options, struct error *error);
