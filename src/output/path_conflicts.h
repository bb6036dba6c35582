/* SPDX-License-Identifier: GPL-2.0 */
/* The files that a command reads and writes, so that no output takes the place of another file. */
#pragma once

#include <stddef.h>

#include "error.h"

enum path_use {
	PATH_READ,
	PATH_WRITE,
};

/* A zeroed list is empty. */
struct path_conflicts {
	struct used_path *items;
	size_t count, capacity;
};

/* Refuses a path that clashes with an earlier one, however each is spelt. It borrows the path. */
int path_conflicts_add(struct path_conflicts *paths, const char *path, enum path_use kind,
		       struct error *error);
void path_conflicts_release(struct path_conflicts *paths);
