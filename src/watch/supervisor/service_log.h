/* SPDX-License-Identifier: GPL-2.0 */
/* What the service says on stderr. A line is dropped if writing it would make the supervisor wait.
 */
#pragma once

#include "watch/child_process.h"

/* `subject` is the name of a target, or NULL. */
void service_say(const char *subject, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * Repeats what a child has written to its stderr, and closes that once it has ended. If `last` is
 * not NULL, it gets the latest message's first line.
 */
void service_relay(struct child_process *child, const char *subject, char *last, size_t size);
