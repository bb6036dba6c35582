/* The diff command. */
#pragma once

#include "cli/command.h"

extern const struct command diff_command;
