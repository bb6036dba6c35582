/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel's slab caches, as /proc/slabinfo and /sys/kernel/slab describe them. Both need root.
 */
#pragma once

#include "event.h"
#include "sysfs_folders.h"

#define MAX_CACHE_NAME 64
/* This name stands for the kmalloc blocks that are too large for any cache. */
#define LARGE_KMALLOC "kmalloc-large"

/* Whether a cache charges its objects to memory cgroups. sysfs tells only for mergeable ones. */
enum accounting {
	ACCOUNTING_UNKNOWN,
	ACCOUNTING_OFF,
	ACCOUNTING_ON
};

struct slab_cache {
	struct slab_cache *next;
	char name[MAX_CACHE_NAME];
	/*
	 * This is the size of an object with its padding. It is 0 unless the last read had the
	 * cache.
	 */
	uint32_t size;
	uint64_t before, bytes; /* the bytes in use at the first read, and at the last */
	uint64_t objects,
		pages; /* the objects in use and the pages of all slabs, at the last read */
	uint64_t delivered; /* `bytes`, as the last event had it */
	bool is_new; /* it was not in the first read */
	bool is_used, was_delivered; /* some stack has it; there has been an event for it */

	/* The rest is valid after slabinfo_examine(). */
	bool examined, reclaimable;
	bool merged; /* it also serves caches of other names */
	enum accounting accounting;
	uint32_t object_size; /* or 0 */
};

/* A zeroed one has no caches. They are never removed, so pointers to them stay valid. */
struct slabinfo {
	struct slab_cache *caches;
	uint64_t read_at; /* 0 before the first read */
	int failure; /* why the last read got no file; or 0 */
	struct sysfs_folders folders; /* the folders of new caches that we have read */
};

/* Fails only if memory runs out: without the file there are just no sizes. */
int slabinfo_read(struct slabinfo *slabinfo);
void slabinfo_release(struct slabinfo *slabinfo);

/* Returns NULL if there has been no cache of that name. */
struct slab_cache *slabinfo_find(const struct slabinfo *slabinfo, const char *name);
/* Adds the cache if it is unknown. Returns NULL if memory runs out. */
struct slab_cache *slabinfo_get(struct slabinfo *slabinfo, const char *name);
int slabinfo_examine(struct slabinfo *slabinfo, struct slab_cache *cache);
/* Tells whether the cache is one of kmalloc's, such as kmalloc-64. */
bool slabinfo_is_size_class(const struct slabinfo *slabinfo, const struct slab_cache *cache);
/*
 * A hardened kernel has several copies of each size class, such as kmalloc-rnd-07-64. No event
 * tells which one was used, so they all count as kmalloc-64. This changes a name in place.
 */
void slabinfo_drop_copy_number(char *name);

/* These are the names of the mergeable caches. Those with equal folders are one cache. */
struct slab_aliases {
	struct slab_alias {
		char name[MAX_CACHE_NAME], folder[MAX_CACHE_NAME];
	} * items;
	size_t count, capacity;
};

/* Fails only if memory runs out: without sysfs there are just no aliases. */
int slab_aliases_read(struct slab_aliases *aliases);
void slab_aliases_release(struct slab_aliases *aliases);
/* Tells whether two names are of one cache. */
bool slab_aliases_match(const struct slab_aliases *aliases, const char *a, const char *b);
/* Returns a cache's other names, joined by spaces, for the caller to free; or NULL on failure. */
char *slab_aliases_of(const struct slab_aliases *aliases, const char *name);

/* Reads again, and delivers an EVENT_CACHE for each cache that has changed or is newly used. */
int slabinfo_deliver(struct slabinfo *slabinfo, const struct sink *sink);
