/* SPDX-License-Identifier: GPL-2.0 */
/* The roster is the list of the service's targets, with those that have ended not long ago. */
#pragma once

#include "supervised.h"

/* This counts the targets that have ended too. */
#define MAX_TARGETS 300

/* A zeroed roster is empty. */
struct roster {
	struct supervised *targets[MAX_TARGETS];
	size_t count;
	bool has_told_of_cap;
};

void roster_release(struct roster *roster);
int roster_add_kernel(struct roster *roster, uint64_t now);

/* Adds the targets that are new, and tends them all. */
int roster_update(struct roster *roster, const struct chosen *chosen,
		  struct supervision *supervision, uint64_t now);
/* Tells the HTTP process what has changed. Returns false if some of that has to wait. */
bool roster_post(struct roster *roster, int channel);
/* Call this once a new HTTP process has started. */
void roster_unpost(struct roster *roster);

/* Returns NULL if no tracer has this pid. */
struct supervised *roster_find_tracer(const struct roster *roster, pid_t pid);
/* Returns the number of tracers. The signal may be 0. */
size_t roster_signal(const struct roster *roster, int number);
