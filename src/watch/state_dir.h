/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state folder has a folder for each target, which holds a bounded set of its snapshots. An old
 * snapshot goes only once a newer one is safely on disk. All that is known of them is in their
 * names, so the bounds hold across restarts of the service.
 */
#pragma once

#include "error.h"
#include "profile.h"

enum snapshot_occasion {
	OCCASION_ROUTINE,
	OCCASION_END,
	OCCASION_OOM_KILL,
	OCCASIONS
};

#define SNAPSHOT_NAME_SIZE 64

/* Start with { state, name, keep, -1 }. */
struct target_folder {
	int state;
	const char *name;
	uint64_t keep;
	int fd; /* Its lock tells other tracers that the folder is in use. */
	char first[SNAPSHOT_NAME_SIZE], latest[SNAPSHOT_NAME_SIZE]; /* These are of this tracer. */
};

/* Returns the usual place, which the caller frees; or NULL. */
char *state_dir_default(void);
/* Makes the folder if need be. Returns a descriptor of it, or a negative errno. */
int state_dir_open(const char *path, struct error *error);

/* Writes a prepared profile, and then removes what is beyond the bounds. */
int target_folder_add(struct target_folder *folder, const struct profile *profile,
		      enum snapshot_occasion occasion);
void target_folder_close(struct target_folder *folder);
