/* SPDX-License-Identifier: GPL-2.0 */
/* Parses a command line against groups of options. */
#pragma once

#include <stdbool.h>

#include "error.h"
#include "option.h"

#define MAX_OPTION_GROUPS 12

struct arguments {
	const struct option_group *const *groups;
	void *values[MAX_OPTION_GROUPS];
	char **operands; /* NULL-terminated */
	int operand_count;
	bool after_dashes; /* the operands followed "--" */
	bool help, version;
};

/*
 * `groups` ends with NULL, and argv[0] is the command's name. If `launches`, the first operand
 * ends the options, since what follows belongs to another program. Release even after a failure.
 */
int arguments_parse(struct arguments *arguments, const struct option_group *const *groups,
		    bool launches, int argc, char **argv, struct error *error);
void arguments_release(struct arguments *arguments);

/* Returns the filled-in options struct of a group, or NULL if the command lacks the group. */
const void *arguments_of(const struct arguments *arguments, const struct option_group *group);

bool option_takes_value(const struct option_spec *spec);

/* Every command has these: --help and --version. */
extern const struct option_group general_option_group;
