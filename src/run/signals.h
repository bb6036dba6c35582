/* The signals that a run listens to, as a descriptor. */
#pragma once

#include <signal.h>

#include "error.h"

/* What was asked for since the last look. A storm of one signal is one request. */
enum signal_request {
	SIGNAL_END = 1 << 0, /* SIGINT, SIGTERM, SIGHUP */
	SIGNAL_USR1 = 1 << 1,
	SIGNAL_USR2 = 1 << 2,
	SIGNAL_CHILD = 1 << 3, /* SIGCHLD, which only has to wake the loop */
	SIGNAL_SUSPEND = 1 << 4, /* SIGTSTP, after signals_take_suspend() */
};

struct signals {
	int fd;
	sigset_t wanted, inherited_mask;
	struct sigaction inherited_child_action;
};

/* Call this before any thread starts. The signals stay blocked, so none cuts the report short. */
int signals_open(struct signals *signals, struct error *error);
void signals_close(struct signals *signals);

/* Makes a request of Ctrl-Z too. Call this before any thread starts. */
void signals_take_suspend(struct signals *signals);
/* Stops us as that Ctrl-Z would have, and returns once we have been continued. */
void signals_suspend(void);

unsigned int signals_read(const struct signals *signals);
/* Whether the next read would give SIGNAL_END. */
bool signals_ask_to_end(void);
/* The same for SIGNAL_SUSPEND. */
bool signals_ask_to_suspend(void);

/* In a launched command: puts back what we were started with. */
void signals_restore(const struct signals *signals);
