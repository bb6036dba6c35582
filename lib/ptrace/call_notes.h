/* SPDX-License-Identifier: GPL-2.0 */
/* What blocked_calls.c learns of a running thread, and call_mending.c uses once it has stopped. */
#pragma once

#include "blocked_calls.h"
#include "call_kinds.h"

struct call_note {
	struct system_call call; /* its number is -1 if the thread was not blocked */
	uint64_t pc;
	uint64_t sleeps; /* how often the thread had gone to sleep */
	uint64_t began; /* the latest time at which the call can have begun; or 0 if unknown */
	unsigned int renewals; /* how often we have started this call's timeout afresh */
	uint64_t sleeps_if_renewed; /* what `sleeps` is while the thread stays in that call */
};

uint64_t thread_sleeps(pid_t tid);
const struct code_places *blocked_calls_places(struct blocked_calls *calls, pid_t pid, pid_t tid);
