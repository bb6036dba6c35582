/* The tree of live objects, the table in front of it, and the pool that their nodes come from. */
#include "core/live.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "util/base.h"

#define YOUNG_BUCKETS (1U << YOUNG_BUCKET_BITS)
#define NO_SPACE UINT32_MAX
#define CHUNK_BYTES (256U << 10)

_Static_assert(sizeof(struct node) <= 64, "a node fits a cache line");

/* The first node's room in each chunk. */
struct chunk {
	struct chunk *next;
};

static int compare_nodes(const struct node *a, const struct node *b)
{
	return a->space != b->space ? COMPARE(a->space, b->space) : COMPARE(a->address, b->address);
}

RB_PROTOTYPE(node_tree, node, link, compare_nodes)
RB_GENERATE(node_tree, node, link, compare_nodes)

int live_init(struct live_set *set, bool payloads)
{
	*set = (struct live_set){
		.young = calloc(YOUNG_BUCKETS, sizeof(*set->young)),
		.node_size = sizeof(struct node) + (payloads ? sizeof(struct payload *) : 0),
		.payloads = payloads,
	};
	if (!set->young)
		return -ENOMEM;
	live_settle(set);
	return 0;
}

void live_release(struct live_set *set)
{
	struct node *node;

	if (set->young && set->payloads) {
		live_settle(set);
		RB_FOREACH(node, node_tree, &set->tree)
			free(node->payload[0]);
	}
	while (set->chunks) {
		struct chunk *chunk = set->chunks;

		set->chunks = chunk->next;
		munmap(chunk, CHUNK_BYTES);
	}
	free(set->young);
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

/* Moves a key from the tree into a slot, and what the slot held into the tree. */
struct node **live_fetch(struct live_set *set, struct young_bucket *bucket, uint32_t space,
			 uint64_t address)
{
	struct node key = { .space = space, .address = address };
	uint32_t slot = bucket->turn++ % YOUNG_WAYS;
	struct node **place = &bucket->nodes[slot];

	if (*place)
		live_insert(set, *place);
	bucket->addresses[slot] = address;
	bucket->spaces[slot] = space;
	*place = RB_FIND(node_tree, &set->tree, &key);
	if (*place)
		live_remove(set, *place);
	return place;
}

void live_settle(struct live_set *set)
{
	for (struct young_bucket *bucket = set->young; bucket < set->young + YOUNG_BUCKETS;
	     bucket++) {
		for (size_t i = 0; i < YOUNG_WAYS; i++) {
			if (bucket->nodes[i])
				live_insert(set, bucket->nodes[i]);
			bucket->nodes[i] = NULL;
			bucket->spaces[i] = NO_SPACE;
		}
	}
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

struct node *live_next(struct node *node)
{
	return RB_NEXT(node_tree, NULL, node);
}
