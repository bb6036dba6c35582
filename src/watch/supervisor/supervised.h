/* SPDX-License-Identifier: GPL-2.0 */
/* One target, as the supervisor knows it: its state, its tracer, and when to start another. */
#pragma once

#include "proc/chooser.h"
#include "util/clock.h"
#include "watch/channel.h"
#include "watch/target_status.h"
#include "watch/tracer/tracer.h"

/* A younger process may be in its loader, about to make itself a daemon, or gone in a moment. */
#define AGE_TO_ATTACH (500 * MILLISECOND)

/* An exec changes `code_end`, and so gives the process another chance. */
struct declined_process {
	pid_t pid;
	uint64_t code_end;
};

struct supervised {
	struct target_status status;
	int bundles[CHANNEL_FDS]; /* An enum bundle_role is the index. Each may be -1. */
	bool is_posted; /* The HTTP process knows all of the above. */
	bool is_kernel, is_forgotten;
	uint64_t last_seen; /* It had a process or a tracer at this time. */
	uint64_t last_look; /* It was among the chosen at this time. */

	struct child_process tracer;
	struct id_list given; /* The tracer knows of these processes. */
	uint64_t tracer_started, given_seen;
	bool has_figures, has_ended; /* This tracer has said so. */
	int failure; /* It has failed in this way, or this is 0. */
	uint64_t earlier_snapshot_failures;
	char last_words[REASON_SIZE];

	struct declined_process *declined;
	size_t declined_count, declined_capacity;
	uint64_t next_try, backoff;
};

struct supervision {
	const struct watch_options *options;
	int state; /* This is a descriptor of the state folder. */
	bool is_stopping, awaits_young_process;
	size_t free_starts; /* This many more tracers may be started now. */
};

struct supervised *supervised_new(const char *name, uint64_t now);
void supervised_free(struct supervised *target);

/* Tells whether a process has run for long enough to be worth a tracer. */
bool process_is_ripe(pid_t pid, struct supervision *supervision);
/*
 * Starts a tracer if it is time, or tells the present one of new processes. `chosen` is NULL if no
 * process is running.
 */
void supervised_tend(struct supervised *target, const struct chosen_target *chosen,
		     struct supervision *supervision, uint64_t now);
/* Takes what the tracer has sent. */
void supervised_listen(struct supervised *target, const struct supervision *supervision);
/* The tracer has been reaped, with this status of waitpid(). */
void supervised_bury(struct supervised *target, int status, const struct supervision *supervision,
		     uint64_t now);
