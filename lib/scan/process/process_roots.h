/* Marks the blocks of a process from its copy. This is what decides which memory is a root. */
#pragma once

#include "freed_map.h"
#include "process_memory.h"

/*
 * Sets the reachability of the blocks, which are in order and do not overlap. What `freed_map`
 * covers outside them must have been freed. Any thread may call this.
 */
int roots_mark(struct memory_snapshot *copy, struct block *blocks, size_t count,
	       const struct freed_map *freed_map);
