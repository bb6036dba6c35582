/* SPDX-License-Identifier: GPL-2.0 */
/* Reads SLUB's caches, and tells which objects of a slab are on its freelists. */
#pragma once

#include "kernel_memory.h"
#include "util/hashmap.h"

#define MAX_SLAB_OBJECTS 32768

struct slub_cache {
	uint64_t address;
	uint64_t size, object_size; /* with and without padding */
	uint64_t left_pad, link_offset;
	uint64_t random; /* of a hardened freelist */
	uint64_t cpu_slab; /* a __percpu pointer, or 0 */
	uint64_t *active; /* each CPU's slab, when last seen; or NULL */
};

/* These are the caches as of one pass. Start with all but `kernel` zeroed. */
struct slub_caches {
	struct kernel_memory *kernel;
	struct hashmap by_address;
};

struct slub_slab {
	/*
	 * The caller gives these. The bytes were read after the descriptor, and may be read again.
	 */
	uint64_t address, size;
	unsigned char *bytes;

	struct slub_cache *cache;
	uint64_t first; /* the address of its first object */
	size_t count;
	uint64_t free[MAX_SLAB_OBJECTS / 64];
};

/* Returns NULL if no cache lies there, or memory runs out. */
struct slub_cache *slub_cache_at(struct slub_caches *caches, uint64_t address);
void slub_caches_clear(struct slub_caches *caches);

/*
 * Finds the free objects. Each was free at some moment since the descriptor was read. Returns false
 * if the slab keeps changing, or its freelists make no sense: then nothing is known of it.
 */
bool slub_slab_decode(struct slub_slab *slab, struct slub_caches *caches, const void *descriptor);

static inline bool slub_is_free(const struct slub_slab *slab, size_t index)
{
	return slab->free[index / 64] >> index % 64 & 1;
}

static inline void slub_set_free(struct slub_slab *slab, size_t index)
{
	slab->free[index / 64] |= UINT64_C(1) << index % 64;
}
