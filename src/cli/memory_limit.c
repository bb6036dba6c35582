// SPDX-License-Identifier: GPL-2.0
/* The memory cap: the user's, or a quarter of what this process can have. */
#include "memory_limit.h"

#include <sys/resource.h>
#include <unistd.h>

#include "proc/memory_room.h"
#include "util/base.h"
#include "util/units.h"

#define DEFAULT_SHARE 4
/* A stack's totals and history take a few times the room of the stack itself. */
#define STACK_TABLE_SHARE 8

struct memory_limit_options {
	uint64_t max_memory;
};

static const struct option_spec specs[] = {
	{ "max-memory", 0, OPTION_SIZE, offsetof(struct memory_limit_options, max_memory), "SIZE",
	  "keep less detail rather than use more (a quarter of RAM)", .min = MIB },
	{ 0 },
};

const struct option_group memory_limit_group = { "Memory", specs,
						 sizeof(struct memory_limit_options) };

uint64_t memory_limit_of(const struct arguments *arguments)
{
	static const int limits[] = { RLIMIT_AS, RLIMIT_DATA };
	const struct memory_limit_options *options = arguments_of(arguments, &memory_limit_group);
	uint64_t room = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t group;

	if (options && options->max_memory)
		return options->max_memory;
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct rlimit limit;

		if (!getrlimit(limits[i], &limit))
			room = MIN(room, limit.rlim_cur);
	}
	group = memory_room_of(getpid()).limit;
	return MIN(room, group) / DEFAULT_SHARE;
}

struct stack_table *memory_limit_stack_table(const struct arguments *arguments)
{
	return stack_table_new(memory_limit_of(arguments) / STACK_TABLE_SHARE);
}
