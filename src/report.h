/* The report command. */
#pragma once

#include "command.h"

extern const struct command report_command;
