// SPDX-License-Identifier: GPL-2.0
/* The tree of live objects, the cache in front of it, and the pool that their nodes come from. */
#include "live_tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "util/array.h"
#include "util/base.h"

#define MIN_CACHE_BITS 12
#define CACHE_GROWTH_BITS 2
#define MAX_CACHE_BYTES (24U << 20)
#define CACHE_SHARE_OF_CAP 16
#define FETCHES_PER_RECALL 4 /* at this rate or worse, the cache is too small */
#define NO_SPACE UINT32_MAX
#define CHUNK_BYTES (256U << 10)

_Static_assert(sizeof(struct node) <= 64, "a node fits a cache line");

/* This header takes the place of the first node in each chunk. */
struct chunk {
	struct chunk *next;
};

/*
 * `a` is the node being inserted or sought. If it shares its key with other nodes, it goes after
 * all those that are not younger.
 */
static int compare_nodes(const struct node *a, const struct node *b)
{
	if (a->space != b->space)
		return COMPARE(a->space, b->space);
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	if (a->marks & NODE_SHARES_KEY)
		return a->time >= b->time ? 1 : -1;
	return 0;
}

RB_PROTOTYPE(node_tree, node, link, compare_nodes)
RB_GENERATE(node_tree, node, link, compare_nodes)

static void empty_buckets(struct cache_bucket *buckets, unsigned int bits)
{
	for (size_t i = 0; i < (size_t)1 << bits; i++)
		buckets[i] =
			(struct cache_bucket){ .spaces = { [0 ... CACHE_WAYS - 1] = NO_SPACE } };
}

static struct cache_bucket *new_buckets(unsigned int bits)
{
	struct cache_bucket *buckets = array_new_huge((size_t)1 << bits, sizeof(*buckets));

	if (buckets)
		empty_buckets(buckets, bits);
	return buckets;
}

int live_init(struct live_set *set, bool payloads, uint64_t max_memory)
{
	*set = (struct live_set){
		.cache = new_buckets(MIN_CACHE_BITS),
		.cache_bits = MIN_CACHE_BITS,
		.max_cache_bytes =
			MIN((max_memory ?: UINT64_MAX) / CACHE_SHARE_OF_CAP, MAX_CACHE_BYTES),
		.node_size = sizeof(struct node) + (payloads ? sizeof(struct payload *) : 0),
		.payloads = payloads,
	};
	return set->cache ? 0 : -ENOMEM;
}

void live_release(struct live_set *set)
{
	struct node *node;

	if (set->cache && set->payloads) {
		live_flush(set);
		RB_FOREACH(node, node_tree, &set->tree)
			free(node->payload[0]);
	}
	while (set->chunks) {
		struct chunk *chunk = set->chunks;

		set->chunks = chunk->next;
		munmap(chunk, CHUNK_BYTES);
	}
	free(set->cache);
}

int live_grow(struct live_set *set)
{
	char *bytes = mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	struct chunk *chunk = (void *)bytes;

	if (bytes == MAP_FAILED)
		return -ENOMEM;
	chunk->next = set->chunks;
	set->chunks = chunk;
	set->memory += CHUNK_BYTES;
	for (size_t i = CHUNK_BYTES / set->node_size - 1; i > 0; i--)
		live_recycle(set, (void *)(bytes + i * set->node_size));
	return 0;
}

void live_recycle(struct live_set *set, struct node *node)
{
	if (set->payloads && node->payload[0]) {
		set->memory -= sizeof(struct payload) + node->payload[0]->size;
		free(node->payload[0]);
		node->payload[0] = NULL;
	}
	node->link.rbe_left = set->spare;
	set->spare = node;
}

int live_attach(struct live_set *set, struct node *node, const void *bytes, uint32_t size)
{
	struct payload *payload = malloc(sizeof(*payload) + size);

	if (!payload)
		return -ENOMEM;
	payload->size = size;
	memcpy(payload->bytes, bytes, size);
	node->payload[0] = payload;
	set->memory += sizeof(*payload) + size;
	return 0;
}

/* Gives a key the next slot of its bucket, and moves what that held into the tree. */
static struct node **take_slot(struct live_set *set, uint32_t space, uint64_t address)
{
	struct cache_bucket *bucket = live_bucket(set, space, address);
	uint32_t slot = bucket->turn++ % CACHE_WAYS;

	if (bucket->nodes[slot])
		live_insert(set, bucket->nodes[slot]);
	bucket->addresses[slot] = address;
	bucket->spaces[slot] = space;
	return &bucket->nodes[slot];
}

static void grow_cache(struct live_set *set)
{
	unsigned int bits = set->cache_bits + CACHE_GROWTH_BITS;
	struct cache_bucket *old = set->cache, *end = old + ((size_t)1 << set->cache_bits);
	struct cache_bucket *grown =
		sizeof(*old) << bits <= set->max_cache_bytes ? new_buckets(bits) : NULL;

	if (!grown)
		return;
	set->cache = grown;
	set->cache_bits = bits;
	for (const struct cache_bucket *bucket = old; bucket < end; bucket++) {
		for (size_t i = 0; i < CACHE_WAYS; i++) {
			if (bucket->nodes[i])
				*take_slot(set, bucket->spaces[i], bucket->addresses[i]) =
					bucket->nodes[i];
		}
	}
	free(old);
}

/* Moves a key from the tree into a slot. */
struct node **live_fetch(struct live_set *set, uint32_t space, uint64_t address)
{
	struct node key = { .space = space, .address = address }, **place;

	if (++set->fetches >> set->cache_bits) {
		if (set->recalls > set->fetches / FETCHES_PER_RECALL)
			grow_cache(set);
		set->fetches = set->recalls = 0;
	}
	place = take_slot(set, space, address);
	*place = RB_FIND(node_tree, &set->tree, &key);
	if (*place) {
		live_remove(set, *place);
		set->recalls++;
	}
	return place;
}

/*
 * Prefetches this key's bucket, and the node of an earlier key, whose bucket has arrived by now.
 * Most addresses were used a moment ago, and need neither.
 */
bool live_prefetch(struct live_set *set, uint32_t space, uint64_t address)
{
	struct live_key *earlier =
		&set->prefetched[set->prefetches++ % ARRAY_SIZE(set->prefetched)];
	uint32_t *recent = &set->recent[(address >> 3 ^ address >> 13) % ARRAY_SIZE(set->recent)];

	if (earlier->address) {
		const struct cache_bucket *bucket =
			live_bucket(set, earlier->space, earlier->address);
		unsigned int matches = bucket_matches(bucket, earlier->space, earlier->address);

		__builtin_prefetch(bucket->nodes[__builtin_ctz(matches | 1U << (CACHE_WAYS - 1))],
				   true);
		earlier->address = 0;
	}
	if (*recent != (uint32_t)address) {
		const struct cache_bucket *bucket = live_bucket(set, space, address);

		*recent = (uint32_t)address;
		*earlier = (struct live_key){ address, space };
		__builtin_prefetch(bucket->addresses);
		__builtin_prefetch(&bucket->nodes[CACHE_WAYS - 1], true);
	}
	return set->cache_bits > MIN_CACHE_BITS;
}

static void insert_buckets(struct live_set *set, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++) {
		for (size_t way = 0; way < CACHE_WAYS; way++) {
			if (set->cache[i].nodes[way])
				live_insert(set, set->cache[i].nodes[way]);
		}
	}
}

bool live_flush_some(struct live_set *set, size_t *next)
{
	size_t step = (size_t)1 << MIN_CACHE_BITS;

	if (set->cache_bits == MIN_CACHE_BITS || *next + step > (size_t)1 << set->cache_bits)
		return false;
	insert_buckets(set, *next, *next + step);
	empty_buckets(set->cache + *next, MIN_CACHE_BITS);
	*next += step;
	return true;
}

/* The cache starts small again, so that the end of each short process is quick to handle. */
void live_flush(struct live_set *set)
{
	insert_buckets(set, 0, (size_t)1 << set->cache_bits);
	if (set->cache_bits > MIN_CACHE_BITS)
		set->cache =
			realloc(set->cache, sizeof(*set->cache) << MIN_CACHE_BITS) ?: set->cache;
	set->cache_bits = MIN_CACHE_BITS;
	empty_buckets(set->cache, set->cache_bits);
}

void live_insert(struct live_set *set, struct node *node)
{
	RB_INSERT(node_tree, &set->tree, node);
}

void live_remove(struct live_set *set, struct node *node)
{
	RB_REMOVE(node_tree, &set->tree, node);
}

struct node *live_seek(struct live_set *set, uint32_t space, uint64_t address)
{
	struct node key = { .space = space, .address = address };

	return RB_NFIND(node_tree, &set->tree, &key);
}

struct node *live_seek_range(struct live_set *set, uint32_t space, uint64_t address)
{
	struct node *after = live_seek(set, space, address);
	struct node *before =
		after ? RB_PREV(node_tree, &set->tree, after) : RB_MAX(node_tree, &set->tree);

	if (before && before->space == space && address - before->address < before->size)
		return before;
	return after;
}

struct node *live_seek_newest(struct live_set *set, uint32_t space, uint64_t address, uint64_t time)
{
	struct node key = {
		.marks = NODE_SHARES_KEY, .space = space, .address = address, .time = time
	};
	struct node *after = RB_NFIND(node_tree, &set->tree, &key);
	struct node *node =
		after ? RB_PREV(node_tree, &set->tree, after) : RB_MAX(node_tree, &set->tree);

	return node && node->space == space && node->address == address ? node : NULL;
}

struct node *live_next(struct node *node)
{
	return RB_NEXT(node_tree, NULL, node);
}
