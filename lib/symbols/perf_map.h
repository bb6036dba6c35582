/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Names the code that one process has compiled at run time, from its /tmp/perf-PID.map. This is for
 * the files of this folder.
 */
#pragma once

#include <sys/types.h>

#include "error.h"
#include "stack.h"
#include "util/hashmap.h"

struct perf_map;

/* This holds all perf maps of a run. Start with { .began = the real time }. */
struct perf_maps {
	uint64_t began;
	struct perf_map *all;
	struct hashmap folders; /* each /tmp that is held open, by its device and inode */
	size_t held_files;
	size_t entry_count; /* for the thread that names */
};

/*
 * Also says why frames have no names. That waits until now, since the file could still have come.
 */
void perf_maps_close(struct perf_maps *maps, const struct log *notes);

/* The rest is for the thread that traces. A forked process has its parent's code too. */
struct perf_map *perf_map_new(struct perf_maps *maps, pid_t pid, struct perf_map *parent);
/* Tells whether the process has written a map by now. */
bool perf_map_exists(const struct perf_map *map);
/*
 * Tells the map that no more frames will come. The names of earlier ones stay; if there are
 * none, the map is freed.
 */
void perf_map_end(struct perf_map *map);

/* Returns the frame of a return address. Returns NULL if memory runs out. */
struct frame *perf_map_frame(struct perf_map *map, struct stack_table *stacks, uint64_t address);
