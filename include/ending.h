/* SPDX-License-Identifier: GPL-2.0 */
/* How a target ended. A target is the launched command, or a process that the user has named. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each kind says no more than its evidence does. Recordings hold these numbers. */
enum ending_kind {
	ENDING_UNKNOWN, /* it has ended, and the kernel would not tell us how */
	ENDING_EXIT,
	ENDING_SIGNAL,
	ENDING_OOM_KILL, /* SIGKILL, and the kernel's log names it as the OOM killer's victim */
	/* SIGKILL, just as its cgroup counted an OOM kill. The kernel's log could not be read. */
	ENDING_OOM_IN_CGROUP,
	ENDING_KINDS
};

struct ending {
	enum ending_kind kind;
	uint32_t code; /* the status of ENDING_EXIT; the signal of the kinds after it */
	uint32_t pid;
	const char *name; /* of the process; or NULL */
};

static inline bool ending_is_success(const struct ending *ending)
{
	return ending->kind == ENDING_EXIT && !ending->code;
}
