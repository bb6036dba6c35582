/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Indexes a perf map, which has the lines "START SIZE NAME" in which a runtime lists the code that
 * it has compiled. The text may be anything, and may change at any time.
 *
 * Some runtimes append as they go, and use an address again once its code is dead. A line has no
 * time, so its place in the file stands for one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/units.h"

#define PERF_MAP_MAX_SIZE GIB
#define PERF_MAP_MAX_LINE 2048 /* the rest of a longer one is dropped */

/* A zeroed index is empty. Names stay in the file. */
struct perf_map_index {
	struct perf_map_entry *entries;
	size_t count, capacity;
	size_t sorted; /* how many entries are in the order of their addresses */
	uint64_t indexed; /* the size of the whole lines that have been read */
	uint64_t tail_hash; /* of the last of those bytes, to tell an append from a rewrite */
};

struct perf_map_symbol {
	uint64_t start;
	char function[PERF_MAP_MAX_LINE]; /* with no control characters */
	const char *file; /* within `function`; or NULL */
	uint32_t line;
};

/*
 * Catches up with a file that now has this size. Past PERF_MAP_MAX_SIZE or `max_entries` it fails
 * with -EFBIG. A failure leaves the index empty: part of one would give names that are out of date.
 */
int perf_map_index_update(struct perf_map_index *index, int fd, uint64_t size, size_t max_entries);
void perf_map_index_clear(struct perf_map_index *index);

/*
 * Finds the code that was at an address when the file had `size_then` bytes: the last line before
 * that point that covers the address, or else the first one after it.
 */
bool perf_map_index_find(const struct perf_map_index *index, int fd, uint64_t address,
			 uint64_t size_then, struct perf_map_symbol *symbol);
