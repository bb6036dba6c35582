// SPDX-License-Identifier: GPL-2.0
/* Recognises lookups by the functions of the VFS, so that it works for every file system. */
#include "vfs_caches.h"

#include <fnmatch.h>

#include "util/base.h"

/* Each entry is a function, or a function and its caller. */
static const struct {
	const char *function, *caller;
} lookups[] = {
	/* The blob goes with its inode, which has a row of its own if it cannot be reclaimed. */
	{ "security_inode_alloc*" },
	/* None of the rest creates a file. */
	{ "__lookup_slow*" },
	{ "lookup_slow*" },
	{ "iget_locked*" },
	{ "iget5_locked*" },
	{ "proc_fill_cache*" },
	/* A file system's own lookup, on the way to open(). */
	{ "*_lookup", "lookup_open*" },
	{ "*_lookup", "open_last_lookups*" },
	{ "*_lookup", "path_openat*" },
	{ "*_lookup", "*atomic_open*" },
};

static bool runs(const struct stack *stack, uint32_t frame, const char *glob)
{
	const char *function = frame < stack->depth ? frame_function(stack->frames[frame]) : NULL;

	return function && !fnmatch(glob, function, 0);
}

bool stack_fills_vfs_caches(const struct stack *stack)
{
	for (uint32_t frame = 0; stack->cache && frame < stack->depth; frame++) {
		for (size_t i = 0; i < ARRAY_SIZE(lookups); i++) {
			if (runs(stack, frame, lookups[i].function) &&
			    (!lookups[i].caller || runs(stack, frame + 1, lookups[i].caller)))
				return true;
		}
	}
	return false;
}
