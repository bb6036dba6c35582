/*
 * The launched command. It is forked and held, so that tracing is on before its exec. Once let
 * go we never signal it: if the run ends first, the command runs on without us.
 */
#pragma once

#include "container_init.h"
#include "signals.h"
#include "source.h"

struct workload {
	pid_t pid; /* 0 if there is none */
	char *const *command;
	int channel; /* open while it is held */
	struct init_link *init; /* or NULL */
	bool exited;
	int status; /* as a shell would give it */
};

/* What the command's process does just before its exec. */
struct workload_launch {
	char *const *command;
	struct source *source;
	const struct signals *signals;
	void (*prepare)(void); /* or NULL */
};

int workload_fork(struct workload *workload, const struct workload_launch *launch,
		  struct error *error);
/* Lets it go on to its exec. */
void workload_release(const struct workload *workload);
/* Waits a moment for that exec. Returns 1 if it has succeeded, 0 if it is not over, or an error. */
int workload_await_exec(struct workload *workload, struct error *error);
/* Whether it has ended, and workload_poll() has yet to notice. */
bool workload_awaits_reaping(const struct workload *workload);
/* Notices, without waiting, whether it has ended. */
void workload_poll(struct workload *workload);
/* The status of a child that has ended, as a shell would give it. */
int workload_status_of(const siginfo_t *end);
/* A child that is still held exits without running anything. */
void workload_abandon(struct workload *workload);
