// SPDX-License-Identifier: GPL-2.0
/* The table of commands. */
#include "commands.h"

#include "run/run.h"
#include "util/base.h"

static const struct command *const tools[] = {
	&census_command, &watch_command, &report_command,
	&diff_command,	 &list_command,	 &doctor_command,
};

bool command_at(size_t index, struct command *command)
{
	size_t monitor_count = 0;

	while (monitors[monitor_count])
		monitor_count++;
	if (index < monitor_count)
		run_make_command(monitors[index], command);
	else if (index - monitor_count < ARRAY_SIZE(tools))
		*command = *tools[index - monitor_count];
	else
		return false;
	return true;
}
