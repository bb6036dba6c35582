/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A monitor is policy. Its open() decides what to trace, and its consumer decides what becomes of
 * the events, the losses, the timer and the signals. The framework (src/run/run.h) calls, all on
 * the tracing thread:
 *
 *	consumer.open, monitor.open, start, started, {take, signal, tick}..., finish, close
 */
#pragma once

#include <stdio.h>

#include "error.h"
#include "event.h"
#include "option.h"

#define MAX_MONITOR_GROUPS 5

struct run;

struct consumer {
	const struct option_group *groups[MAX_MONITOR_GROUPS];
	size_t size; /* of its state, which the framework allocates, zeroed, as run->state */
	/* Checks its options, and says in run->needs what the source must deliver. */
	int (*open)(struct run *run, struct error *error);
	/* Optional. The source is open and has not started, so a request can still be refused. */
	int (*start)(struct run *run, struct error *error);
	/* Optional. Tracing has started, and the first event is yet to be taken. */
	int (*started)(struct run *run);
	/*
	 * Takes every event in time order, gaps too. It must not wait: see worker.h and
	 * event_log.h.
	 */
	int (*take)(struct run *run, const struct event *event);
	/* Optional. Handles SIGUSR1 and SIGUSR2. */
	int (*signal)(struct run *run, int number);
	/*
	 * The loop calls this after each drain, and at least twice a second. It may ask for an
	 * earlier run->next_tick.
	 */
	int (*tick)(struct run *run, uint64_t now);
	/* The source has stopped. Returns the exit status, or a negative errno. */
	int (*finish)(struct run *run, struct error *error);
	/* Undoes open and start, wherever they got to. The worker has ended. */
	void (*close)(struct run *run);
};

struct usage_example {
	/* The arguments are what follows the command's name. */
	const char *purpose, *arguments;
};

struct monitor {
	const char *name;
	const char *summary; /* in lower case, with no full stop */
	const char *usage; /* what follows the name */
	const struct option_group *groups[MAX_MONITOR_GROUPS];
	/* These end with one that has no purpose. */
	const struct usage_example *examples;
	/*
	 * Optional, and ends with NULL. Of the groups that it shares with other commands, these
	 * options or choices are of no use here, so the help leaves them out: "verdict", "by
	 * cache".
	 */
	const char *const *unoffered;
	const struct consumer *consumer;
	/* Sets run->source, and run->inspector if the targets' memory is to be looked into. */
	int (*open)(struct run *run, struct error *error);
	/*
	 * Optional. The source has failed to start, and has been closed with the inspector.
	 * Opens others that deliver the same; or returns `failure`, which `error` explains.
	 */
	int (*open_another)(struct run *run, int failure, struct error *error);
	/* Optional. Answers a command line whose last word is "help". */
	int (*explain)(struct run *run, FILE *out, struct error *error);
};

/* This lists every monitor, and ends with NULL. */
extern const struct monitor *const monitors[];
