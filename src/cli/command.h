/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of the program. Every monitor is one too, by way of run/run.c. */
#pragma once

#include "monitor.h"
#include "option_parser.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_LEAKS = 23,
	EXIT_UNSETTLED = 24,
};

struct command {
	const char *name;
	const char *summary; /* in lower case, with no full stop */
	const char *usage; /* what follows the name */
	const struct option_group *groups[MAX_OPTION_GROUPS + 1];
	/* These two are as in struct monitor. */
	const struct usage_example *examples;
	const char *const *unoffered;
	/* Optional. This says what status 1 means, if that is more than a failure. */
	const char *failure;
	const struct monitor *monitor; /* or NULL */
	/* Returns the exit status, or a negative errno. */
	int (*run)(const struct command *command, const struct arguments *arguments,
		   struct error *error);
};

/* Fills in the command at `index`. The monitors come first. Returns false past the last command. */
bool command_at(size_t index, struct command *command);
