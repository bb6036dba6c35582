/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A census tells what is in a process's memory now, what holds it, and what is lost, with no
 * tracing. Its result is a profile whose rows are keyed by paths of holders.
 */
#pragma once

#include <sys/types.h>

#include "error.h"
#include "option.h"
#include "profile.h"

struct census_options {
	struct stack_table *stacks;
	const struct option_list *debug_dirs;
	uint64_t max_memory;
	/* A live process is never stopped for longer than this at a time. */
	uint64_t max_pause;
	/* Without this, no byte of the process's data gets into the profile. */
	bool shows_text;
	const struct log *notes;
	/* This log gets the time of each step. It may be NULL. */
	const struct log *details;
};

/* This says which questions a census can answer, before there is one. */
extern const struct origin census_origin;

/* What limits the result is in the profile's missing evidence and in its warnings. */
int census_of_process(const struct census_options *options, pid_t pid, struct profile **profile,
		      struct error *error);
int census_of_core(const struct census_options *options, const char *path, struct profile **profile,
		   struct error *error);
