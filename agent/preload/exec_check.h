/* SPDX-License-Identifier: GPL-2.0 */
/* What the agent decides before an exec. It may run in a child of vfork(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "abi/preload_abi.h"

#pragma GCC visibility push(hidden)

struct launch {
	int folder; /* as in execveat() */
	const char *path; /* NULL for the shell of system() */
	bool searches; /* a bare name is looked up in PATH */
	char *const *environment;
};

enum abi_obstacle launch_check(const struct launch *launch);

/*
 * Tells the tracer of a program, as connection_notify() does. One that has an obstacle is named by
 * its whole path, since only we know the PATH that it is found in.
 */
bool launch_announce(const struct launch *launch, enum abi_topic topic, int other,
		     enum abi_obstacle obstacle, const char *name);

/* Tells whether the library would kill such a program, or make its loader complain. */
static inline bool obstacle_is_harmful(enum abi_obstacle obstacle)
{
	return obstacle >= ABI_FOREIGN;
}

/*
 * The second copies an environment as it would be without us. The first says how much room that
 * takes.
 */
size_t environment_size(char *const *environment);
char *const *environment_without_us(char *const *environment, void *room);

#pragma GCC visibility pop
