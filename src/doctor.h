/* perf-prof doctor. */
#pragma once

#include "command.h"

extern const struct command doctor_command;
