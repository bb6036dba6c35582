/* SPDX-License-Identifier: GPL-2.0 */
/* What an engine of the heap monitor tells the scan of a process, besides its events. */
#pragma once

#include "source.h"

struct exiting_process {
	uint32_t space;
	pid_t tid; /* the thread that waits */
};

struct engine_hooks {
	/*
	 * Tells whether a thread of a stopped and drained process may be inside realloc() or a
	 * similar call, whose new block has had no event yet. It sets `old` to the block that the
	 * call was given, unless the thread is sure to hold a pointer to that block.
	 */
	bool (*is_resizing)(struct source *source, uint32_t space, pid_t tid, uint64_t *old);
	/* Returns the path of a process's program, which lasts as long as the run; or NULL. */
	const char *(*program_of)(struct source *source, uint32_t space);
	/*
	 * Optional: finds a process that waits at its exit, until it is resumed. One with several
	 * threads waits before its destructors, which they must not outlive. It then waits no more.
	 * Without these, a launched command is followed with ptrace.
	 */
	bool (*find_exiting)(struct source *source, struct exiting_process *exiting);
	void (*resume_exit)(struct source *source, uint32_t space);
};
