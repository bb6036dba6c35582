/* SPDX-License-Identifier: GPL-2.0 */
/* Delivers the signals that a run listens to through a descriptor, which the run closes. */
#pragma once

#include <signal.h>

#include "error.h"

/* A read tells which of these were asked for since the last. A storm of one signal is one request.
 */
enum signal_request {
	SIGNAL_END = 1 << 0, /* SIGINT, SIGTERM and SIGHUP ask for this. */
	SIGNAL_USR1 = 1 << 1,
	SIGNAL_USR2 = 1 << 2,
	SIGNAL_CHILD = 1 << 3, /* SIGCHLD only has to wake the loop. */
	SIGNAL_SUSPEND = 1 << 4, /* SIGTSTP asks for this after signals_take_suspend(). */
};

struct signals {
	int fd;
	sigset_t wanted, inherited_mask;
	struct sigaction inherited_child_action;
};

/* Call this before any thread starts. The signals stay blocked, so none cuts the report short. */
int signals_open(struct signals *signals, struct error *error);

/* Makes a request of Ctrl-Z too. Call this before any thread starts. */
void signals_take_suspend(struct signals *signals);
/*
 * Stops this process as a Ctrl-Z would, and returns true once it has been continued. It asks
 * `is_still_due` at the last moment, so that it cannot sleep through a SIGCONT.
 */
bool signals_suspend(bool (*is_still_due)(const void *context), const void *context);

unsigned int signals_read(const struct signals *signals);
/* Tells whether the next read would give SIGNAL_END. */
bool signals_ask_to_end(void);
/* Does the same for any request. */
bool signals_are_pending(enum signal_request request);

/* Gives a launched command the signal mask and the actions that we were started with. */
void signals_restore(const struct signals *signals);
