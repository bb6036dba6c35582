/* SPDX-License-Identifier: GPL-2.0 */
/* A log that holds its messages back, until it is known whether they matter. */
#pragma once

#include <stddef.h>

#include "error.h"

struct held_message;

/* Write to `log`. The struct must not move, and one thread may use it. */
struct held_log {
	struct log log;
	const struct log *target;
	struct held_message *messages;
	size_t count, capacity;
};

void held_log_init(struct held_log *held, const struct log *target);
/* Gives the messages to the target, in their order, and leaves the log empty. */
void held_log_pass_on(struct held_log *held);
void held_log_discard(struct held_log *held);
