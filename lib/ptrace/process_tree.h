/* The processes that an attaching engine is to trace, and what it says of those that it misses. */
#pragma once

#include "event.h"
#include "option.h"
#include "perf/target.h"

/* Parses -p, and describes the target in `text`, as in "process 7 and others". */
int process_tree_parse(struct target *target, const struct option_list *pids, char text[64],
		       struct error *error);

/*
 * Appends the live descendants of `roots` that are not among them, parents first. This process and
 * its own descendants are left out.
 */
int process_tree_descendants(const struct id_list *roots, struct id_list *found);

/* Warns "`what`: 7 (nginx), 8 (nginx)", and then `advice`. */
void process_tree_warn(const struct log *warnings, enum missing_reason reason,
		       const struct id_list *pids, const char *what, const char *advice);
void process_tree_warn_of_children(const struct log *warnings, const struct id_list *pids);
void process_tree_warn_of_survivors(const struct log *warnings, const struct id_list *pids);
