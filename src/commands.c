/* The table of commands. */
#include "command.h"

#include "run.h"
#include "util/base.h"

static const struct command *const tools[] = {
	NULL,
};

bool command_at(size_t index, struct command *command)
{
	size_t monitor_count = 0;

	while (monitors[monitor_count])
		monitor_count++;
	if (index < monitor_count)
		trace_command(monitors[index], command);
	else if (index - monitor_count < ARRAY_SIZE(tools) && tools[index - monitor_count])
		*command = *tools[index - monitor_count];
	else
		return false;
	return true;
}
