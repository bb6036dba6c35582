/* SPDX-License-Identifier: GPL-2.0 */
/* Forks the children of the supervisor. They run no other program, so they share its pages. */
#pragma once

#include <sys/types.h>

/* A child finds its channel under this number, and the descriptor for its job under the next. */
#define CHILD_CHANNEL 3
#define CHILD_RESOURCE 4

struct child_process {
	pid_t pid; /* This is 0 once it has been reaped. */
	int channel; /* This is -1 once it has closed. */
	int messages; /* So is this. Each packet is a line of the child's stderr. */
};

#define NO_CHILD ((struct child_process){ 0, -1, -1 })

/*
 * Returns 0 or a negative errno. The child exits with the result of `run`. It has a process group
 * of its own, no other descriptor of ours, and gets SIGTERM if we die.
 */
int child_process_start(struct child_process *child, const char *name, int resource,
			int (*run)(const void *context), const void *context);
/* Closes our ends. */
void child_process_release(struct child_process *child);
