/* SPDX-License-Identifier: GPL-2.0 */
/* One cache of freed blocks, be it a thread's or one that the program has created. */
#pragma once

#include "instance.h"

/*
 * A cache is known by the address of its descriptor, which links it into a list of its arena's. A
 * build without statistics keeps no such lists, but leaves room for the descriptor.
 */
struct cache_descriptor {
	uint64_t next, previous;
};

/* These return where the descriptor would be, given another address of a cache. */
uint64_t cache_from_arena_field(const struct jemalloc *jemalloc, uint64_t field);
/* An arena has a second list, of the caches' other links. */
uint64_t cache_from_list_entry(const struct jemalloc *jemalloc, uint64_t entry);
/* This is the address that the table of explicit caches has. */
uint64_t cache_from_handle(const struct jemalloc *jemalloc, uint64_t handle);

/* Where the parts of a cache are. */
struct cache_place {
	uint64_t bins;
	/* From 5.3 on, this is the start of the block that has the stacks of all bins. */
	uint64_t stacks;
};

/* Returns false unless a cache is there, and is in use. */
bool cache_locate(const struct jemalloc *jemalloc, uint64_t descriptor, struct cache_place *place);
/* Adds the claims of a cache, and adds its bins to the map's records. */
int cache_read(struct jemalloc *jemalloc, struct cache_place place);
