/*
 * The launched command. It is forked and held, so that tracing is on before its exec. Once let
 * go it is never signalled: if the run ends first, the command runs on without us.
 */
#pragma once

#include "signals.h"
#include "source.h"

struct child {
	pid_t pid; /* 0 if there is none */
	char *const *command;
	int channel; /* open while it is held */
	bool exited;
	int status; /* as a shell would give it */
};

int child_fork(struct child *child, char *const *command, struct source *source,
	       const struct signals *signals, struct error *error);
/* Lets it go, and waits for its exec to succeed or fail. */
int child_release(struct child *child, struct error *error);
/* Notices, without waiting, whether it has ended. */
void child_poll(struct child *child);
/* A child that is still held exits without running anything. */
void child_abandon(struct child *child);
