/* perf-prof list. */
#pragma once

#include "cli/command.h"

extern const struct command list_command;
