/* SPDX-License-Identifier: GPL-2.0 */
/* The text of --help. It comes from the tables of options, and from each command's own words. */
#pragma once

#include <stdio.h>

#include "command.h"

void help_print_overview(FILE *out);
void help_print_command(const struct command *command, FILE *out);

/* Tells whether an option is of use to a command; or, if `choice` is not NULL, that choice of it.
 */
bool help_offers(const struct command *command, const struct option_spec *spec, const char *choice);
