/*
 * The launched command. It is forked and held, so that tracing is on before its exec. Once let
 * go it is never signalled: if the run ends first, the command runs on without us.
 */
#pragma once

#include "signals.h"
#include "source.h"

struct workload {
	pid_t pid; /* 0 if there is none */
	char *const *command;
	int channel; /* open while it is held */
	bool exited;
	int status; /* as a shell would give it */
};

int workload_fork(struct workload *workload, char *const *command, struct source *source,
		  const struct signals *signals, struct error *error);
/* Lets it go, and waits for its exec to succeed or fail. */
int workload_release(struct workload *workload, struct error *error);
/* Notices, without waiting, whether it has ended. */
void workload_poll(struct workload *workload);
/* A child that is still held exits without running anything. */
void workload_abandon(struct workload *workload);
