/* The folder that a run keeps its snapshots in. After album_open(), only the worker uses it. */
#pragma once

#include "error.h"
#include "profile.h"

struct album;

/* Touches nothing yet. `keep` is how many snapshots may stay, or 0 for all. */
struct album *album_new(const char *folder, uint64_t keep);
void album_free(struct album *album);

/* Makes the folder, and fails now if it cannot be written to. */
int album_open(struct album *album, struct error *error);

/* Writes a prepared profile, names the file in a note, and drops one if there are too many. */
int album_add(struct album *album, const struct profile *profile, const struct notes *notes,
	      struct error *error);
