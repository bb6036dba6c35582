/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the separate file that holds a stripped binary's symbols and DWARF. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "error.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* These are the folders that the user has named, and the log for a file that is refused. */
struct debug_places {
	const char *const *dirs;
	size_t dir_count;
	const struct log *notes;
};

struct debug_wanted {
	const char *path; /* of the binary, under its root */
	int root; /* the folder that is "/" to the binary, if it is not ours; or negative */
	const char *build_id; /* or NULL */
	const char *link; /* the name in .gnu_debuglink; or NULL */
	uint32_t link_checksum;
};

/* Returns a descriptor, or -ENOENT. A file of another build is never returned. */
int debug_file_find(const struct debug_places *places, const struct debug_wanted *wanted);
