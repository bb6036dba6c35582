/*
 * The folder that a run keeps its snapshots in. After snapshot_dir_open(), only the worker uses it.
 */
#pragma once

#include "error.h"
#include "profile.h"

struct snapshot_dir;

/* Touches nothing yet. `keep` is how many snapshots may stay, or 0 for all. */
struct snapshot_dir *snapshot_dir_new(const char *folder, uint64_t keep);
void snapshot_dir_free(struct snapshot_dir *dir);

/* Makes the folder, and fails now if it cannot be written to. */
int snapshot_dir_open(struct snapshot_dir *dir, struct error *error);

/* Writes a prepared profile, names the file in a note, and drops one if there are too many. */
int snapshot_dir_add(struct snapshot_dir *dir, const struct profile *profile,
		     const struct log *notes, struct error *error);
