/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The areas of the percpu allocator's chunks. An area has a copy for each CPU, and is known by its
 * __percpu pointer, to which each CPU adds its own offset. The first chunk has the kernel's own
 * variables, so it is left out here and is read as a root.
 */
#pragma once

#include <stdbool.h>

#include "util/range.h"

struct ram_graph;
struct ram_map;

/* In these two, the bounds are __percpu pointers. The latest walk has found those present. */
struct ram_chunk {
	uint64_t start, end;
	bool is_present;
};

struct ram_percpu_area {
	uint64_t start, end;
	uint32_t node;
	uint16_t shape;
	bool is_present;
};

/* This is one CPU's copy of a chunk, by its addresses. */
struct ram_unit {
	uint64_t start, end, offset;
};

/* Each array is in order. */
struct ram_percpu {
	struct ram_chunk *chunks;
	size_t chunk_count, chunk_capacity;
	struct ram_percpu_area *areas;
	size_t area_count, area_capacity;
	struct ram_unit *units;
	size_t unit_count, unit_capacity;
	/* The pointers to all areas lie in this range. */
	struct address_range pointers;
};

/* These are in ram_percpu.c. The first notes the chunks' pages too. */
int ram_percpu_survey(struct ram_map *map);
int ram_percpu_refresh(struct ram_map *map);
void ram_percpu_release(struct ram_percpu *percpu);
/* These return the node of a __percpu pointer, and that of an address in a copy; or NO_NUMBER. */
uint32_t ram_percpu_node_of(const struct ram_percpu *percpu, uint64_t pointer);
uint32_t ram_percpu_node_at(const struct ram_percpu *percpu, uint64_t address);

/* This is in percpu_sweep.c. It reads the chunks that are present, which the sweep of RAM skips. */
int percpu_sweep(struct ram_graph *graph);
