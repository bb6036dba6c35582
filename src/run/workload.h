/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The launched command is forked and held, so that tracing is on before its exec. Once it has been
 * let go, we never signal it: if the run ends first, the command runs on without us.
 */
#pragma once

#include "container_init.h"
#include "signals.h"
#include "source.h"

struct workload {
	pid_t pid; /* This is 0 if there is no command. */
	char *const *command;
	int channel; /* This is open while the command is held. */
	struct init_link *init; /* This is optional. */
	bool exited;
	siginfo_t end; /* This tells how it has exited. */
	int status; /* This is the status as a shell would give it. */
};

/* This says what the command's process does just before its exec. */
struct workload_launch {
	char *const *command;
	struct source *source;
	const struct signals *signals;
	void (*prepare)(void); /* This is optional. */
};

int workload_fork(struct workload *workload, const struct workload_launch *launch,
		  struct error *error);
/* Lets the command go on to its exec. */
void workload_release(const struct workload *workload);
/* Waits a moment for that exec. Returns 1 if it has succeeded, 0 if it is not over, or an error. */
int workload_await_exec(struct workload *workload, struct error *error);
/* Takes a struct workload, and tells whether a signal or ptrace has stopped its process. */
bool workload_is_stopped(const void *workload);
/* Tells whether the command has ended, and workload_poll() has yet to notice. */
bool workload_awaits_reaping(const struct workload *workload);
/* Notices, without waiting, whether the command has ended. */
void workload_poll(struct workload *workload);
/* Returns the status of a child that has ended, as a shell would give it. */
int workload_status_of(const siginfo_t *end);
/* Ends a child that has not made its exec, even one that a signal has stopped. */
void workload_abandon(struct workload *workload);
