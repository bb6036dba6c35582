/* perf-prof doctor. */
#pragma once

#include "cli/command.h"

extern const struct command doctor_command;
