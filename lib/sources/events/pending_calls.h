/* SPDX-License-Identifier: GPL-2.0 */
/* Calls that are under way: what an entry probe saw, kept for the probe on the return. */
#pragma once

#include "spec/expr.h"
#include "util/hashmap.h"

struct pending_call {
	const void *probe; /* tells the functions apart */
	uint64_t time;
	uint64_t frame; /* in user space, tells the calls apart; or 0 */
	uint64_t arguments[EXPR_ARGUMENTS];
	const struct stack *stack; /* or NULL */
};

/* A zeroed one is empty. */
struct pending_calls {
	struct hashmap threads;
	struct call_stack *spare;
};

int pending_calls_push(struct pending_calls *calls, uint64_t thread,
		       const struct pending_call *entry);
/* Takes the thread's latest entry to that probe, and drops later ones, which never returned. */
bool pending_calls_pop(struct pending_calls *calls, uint64_t thread, const void *probe,
		       uint64_t frame, struct pending_call *entry);
/* Call this after a gap, when no entry is known to belong to the next return. */
void pending_calls_clear(struct pending_calls *calls);
