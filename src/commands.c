/* The table of commands. */
#include "command.h"

#include "util/base.h"

static const struct command *const tools[] = {
	NULL,
};

bool command_at(size_t index, struct command *command)
{
	if (index >= ARRAY_SIZE(tools) || !tools[index])
		return false;
	*command = *tools[index];
	return true;
}
