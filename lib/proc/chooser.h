/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the running processes that a choice means, again and again, and groups them into targets.
 *
 * A chosen process belongs to the target of its nearest chosen ancestor in the same cgroup, so a
 * server's workers are one target with it. It stays there when that ancestor ends, so a server that
 * makes itself a daemon keeps its name. Any other process goes by the name that the choice gives
 * it. Where that is a program's name, and a server with other arguments has it already, the second
 * is NAME-2. After a restart, each gets the name back that it had.
 */
#pragma once

#include "choice.h"

struct chooser;

struct chosen_target {
	char name[TARGET_NAME_SIZE]; /* No two targets share one. It may hold any byte. */
	pid_t *pids; /* oldest first */
	size_t pid_count; /* at least 1 */
	/*
	 * This changes when a process joins that descends from none of the others, as after a
	 * restart. A tracer that was started before then does not follow that process.
	 */
	uint64_t generation;
};

/* All of this is valid until the next look. */
struct chosen {
	const struct chosen_target *const *targets; /* in the order of their names */
	size_t count;
	const bool *matched; /* For each item of the choice, this tells whether it chose any. */
};

/* The choice must outlive the chooser. */
int chooser_open(struct chooser **result, const struct choice *choice, struct error *error);
void chooser_close(struct chooser *chooser);

/*
 * Finds what is running now. This is cheap enough for every second. A new process is found at once.
 * An old one that changes its program or its cgroup is found within five looks of its next running.
 */
int chooser_look(struct chooser *chooser, struct chosen *chosen, struct error *error);
