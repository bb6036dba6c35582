/* The report command. */
#pragma once

#include "cli/command.h"

extern const struct command report_command;
