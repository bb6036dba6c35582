/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The folder that a run keeps its snapshots in. After snapshot_dir_open(), only the worker uses it.
 */
#pragma once

#include "error.h"
#include "profile.h"

/* Start with { folder, keep }. */
struct snapshot_dir {
	const char *folder;
	uint64_t keep; /* This many snapshots may stay; 0 keeps them all. */
	char **paths; /* These are the snapshots that count towards `keep`, oldest first. */
	size_t count, capacity;
};

void snapshot_dir_release(struct snapshot_dir *dir);

/* Makes the folder, and fails now if it cannot be written to. */
int snapshot_dir_open(struct snapshot_dir *dir, struct error *error);

/* Writes a prepared profile, names the file in a note, and drops one if there are too many. */
int snapshot_dir_add(struct snapshot_dir *dir, const struct profile *profile,
		     const struct log *notes, struct error *error);
