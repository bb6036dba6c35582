/* perf-prof list. */
#pragma once

#include "command.h"

extern const struct command list_command;
