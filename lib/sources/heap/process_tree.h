/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the processes that an engine is to attach to, and names them in messages. */
#pragma once

#include "option.h"
#include "perf/target.h"

#define MAX_NAMED_PROCESSES 8

/* Adds the processes of -p to the target. */
int process_tree_parse(struct target *target, const struct option_list *pids, struct error *error);

/*
 * Appends the live descendants of `roots` that are not among them, parents first. This process and
 * its own descendants are left out.
 */
int process_tree_descendants(const struct id_list *roots, struct id_list *found);

/* Appends the children of a process, with those that have ended and await their reaping. */
int process_tree_children(pid_t pid, struct id_list *found);

struct process_names {
	char text[MAX_NAMED_PROCESSES * 40 + 40];
};

/* Returns a list such as "7 (nginx), 8 (nginx)". */
struct process_names process_tree_names(const struct id_list *pids);
