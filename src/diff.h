/* The diff command. */
#pragma once

#include "command.h"

extern const struct command diff_command;
