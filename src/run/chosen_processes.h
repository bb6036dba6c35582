/* SPDX-License-Identifier: GPL-2.0 */
/* Resolves a choice once, for the commands that look at what is running now. */
#pragma once

#include "perf/target.h"
#include "proc/choice.h"

/* A zeroed one is empty. */
struct chosen_processes {
	struct id_list pids; /* Of each target, the oldest comes first. */
	char name[TARGET_NAME_SIZE]; /* This lists the names of the targets. */
};

/* Says in a note what it has found. Fails with -ESRCH if any item of the choice matches nothing. */
int chosen_processes_find(struct chosen_processes *found, const struct choice *choice,
			  const struct log *notes, struct error *error);
/* Names processes that were given by their ids, as a choice of their programs would. */
void chosen_processes_name(struct chosen_processes *given);
