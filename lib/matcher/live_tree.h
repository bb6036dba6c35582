/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Live objects, keyed by (address space, address). Private to the matcher.
 *
 * A small cache of recently used keys stands in front of a red-black tree. On a cache hit the
 * tree is not searched: the object is in the slot or nowhere. Allocators hand the
 * same few addresses out again and again, so a short life touches one slot and never the tree.
 * Where a program keeps replacing a large working set, the cache grows to hold that.
 */
#pragma once

#include <bsd/sys/tree.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "live_view.h"
#include "size_class.h"
#include "util/hash.h"

#define CACHE_WAYS 4
/* This mark says that other nodes may have the same key. Such nodes skip the cache. */
#define NODE_SHARES_KEY 0x80
#define NODE_MAX_SIZE ((UINT64_C(1) << 48) - 1)
#define NODE_MAX_STACK (UINT32_MAX >> SIZE_CLASS_BITS)
#define NODE_MAX_TID ((1U << 22) - 1)
#define NODE_MAX_COMM ((1U << 20) - 1)

struct payload {
	uint32_t size;
	char bytes[];
};

/* A node fills one cache line. Its link is RB_ENTRY without the padding. */
struct node {
	struct __attribute__((packed)) {
		struct node *rbe_left, *rbe_right, *rbe_parent;
		uint8_t rbe_color;
	} link;
	uint8_t marks;
	uint64_t size : 48;
	uint64_t address;
	uint64_t time;
	uint32_t space;
	uint32_t stack : 32 - SIZE_CLASS_BITS, size_class : SIZE_CLASS_BITS;
	uint64_t pid : 22, tid : 22, comm : 20;
	struct payload *payload[]; /* one, if the set keeps payloads */
};

/* The slots that one key may use. They are replaced round-robin. */
struct cache_bucket {
	uint64_t addresses[CACHE_WAYS];
	uint32_t spaces[CACHE_WAYS]; /* an invalid space marks an unused slot */
	struct node *nodes[CACHE_WAYS];
	uint32_t turn;
};

struct live_key {
	uint64_t address;
	uint32_t space;
};

struct live_set {
	RB_HEAD(node_tree, node) tree;
	struct cache_bucket *cache;
	unsigned int cache_bits; /* there are 1 << cache_bits buckets */
	size_t max_cache_bytes;
	size_t fetches, recalls; /* recent cache misses, and how many were found in the tree */
	/* The keys whose buckets are being prefetched. */
	struct live_key prefetched[LIVE_LOOKAHEAD / 2];
	uint32_t recent[1024]; /* the low halves of addresses that were prefetched */
	size_t prefetches;
	struct node *spare; /* chained by their left links */
	struct chunk *chunks;
	size_t node_size;
	size_t memory;
	bool payloads;
};

/* `max_memory` is the matcher's cap, of which the cache takes a share. */
int live_init(struct live_set *set, bool payloads, uint64_t max_memory);
void live_release(struct live_set *set);

/* Adds spare nodes. */
int live_grow(struct live_set *set);

/* Takes a spare node, of which there must be one. */
static inline struct node *live_new_node(struct live_set *set)
{
	struct node *node = set->spare;

	set->spare = node->link.rbe_left;
	return node;
}

/* Takes back a node that is in neither a slot nor the tree. */
void live_recycle(struct live_set *set, struct node *node);
/* Copies a payload into a node that has none. */
int live_attach(struct live_set *set, struct node *node, const void *bytes, uint32_t size);

static inline struct cache_bucket *live_bucket(const struct live_set *set, uint32_t space,
					       uint64_t address)
{
	return &set->cache[hash_number(address ^ (uint64_t)space << 20) >> (64 - set->cache_bits)];
}

/*
 * Returns a bit for each slot that has the key. The slot cannot be predicted, so this has no
 * branch.
 */
static inline unsigned int bucket_matches(const struct cache_bucket *bucket, uint32_t space,
					  uint64_t address)
{
	unsigned int matches = 0;

#pragma GCC unroll 4
	for (unsigned int i = 0; i < CACHE_WAYS; i++)
		matches |= (unsigned int)!((bucket->addresses[i] ^ address) |
					   (bucket->spaces[i] ^ space))
			   << i;
	return matches;
}

struct node **live_fetch(struct live_set *set, uint32_t space, uint64_t address);
/* This serves prefetch() of struct live_view. */
bool live_prefetch(struct live_set *set, uint32_t space, uint64_t address);

/*
 * Returns the place that holds the object at a key, or holds NULL. The caller may fill or empty it.
 */
static inline struct node **live_slot(struct live_set *set, uint32_t space, uint64_t address)
{
	struct cache_bucket *bucket = live_bucket(set, space, address);
	unsigned int matches = bucket_matches(bucket, space, address);

	return matches ? &bucket->nodes[__builtin_ctz(matches)] : live_fetch(set, space, address);
}

/*
 * The rest works on the tree alone. Ranges live only there; to reach the other objects, first
 * flush the cache with live_flush().
 */
void live_flush(struct live_set *set);
/* Flushes some more buckets of a large cache, from `*next` on. Returns false if none was left. */
bool live_flush_some(struct live_set *set, size_t *next);
void live_insert(struct live_set *set, struct node *node);
void live_remove(struct live_set *set, struct node *node);
/* Returns the first node at or after a key, whatever its space. */
struct node *live_seek(struct live_set *set, uint32_t space, uint64_t address);
/* Returns the first range that ends after an address, whatever its space. */
struct node *live_seek_range(struct live_set *set, uint32_t space, uint64_t address);
/* Returns the last of the nodes at a key that was born by `time`, or NULL. */
struct node *live_seek_newest(struct live_set *set, uint32_t space, uint64_t address,
			      uint64_t time);
struct node *live_next(struct node *node);
