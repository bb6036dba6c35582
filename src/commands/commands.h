/* SPDX-License-Identifier: GPL-2.0 */
/* The commands that are not monitors. */
#pragma once

#include "cli/command.h"

extern const struct command census_command, watch_command, report_command, diff_command,
	list_command, doctor_command;
