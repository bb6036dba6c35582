/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the block at an address, in about two reads of memory. */
#pragma once

#include "address_filter.h"
#include "mark.h"
#include "util/base.h"

/* So many look-ups are made together, and memory is prefetched so far ahead in a queue. */
#define MAX_LOOKUPS 64
#define PREFETCH_DISTANCE ((size_t)8)

/* A cluster has blocks that lie close together. Their span is cut into buckets of equal width. */
struct block_cluster {
	uint64_t start;
	size_t first_bucket, bucket_count;
	unsigned int shift;
};

struct block_index {
	struct block *blocks;
	size_t count;
	struct block_cluster *clusters;
	size_t cluster_count, cluster_capacity;
	/* Each bucket has the last block that starts at or before it. */
	uint32_t *buckets;
	struct address_filter filter; /* The filter passes every pointer to a block. */
};

/* The blocks are in order of address, and do not overlap. `index` must be zeroed. */
int block_index_init(struct block_index *index, struct block *blocks, size_t count);
void block_index_release(struct block_index *index);

/* Returns the last block that starts at or before an address, or NULL. */
struct block *block_index_before(const struct block_index *index, uint64_t address);
/* Does the same for up to MAX_LOOKUPS addresses, whose cache misses then overlap. */
void block_index_before_each(const struct block_index *index, const uint64_t *addresses,
			     size_t count, struct block **blocks);

/* A block spans whole words, and at least one, since a pointer's low bits may be a tag too. */
static inline uint64_t block_span(const struct block *block)
{
	return roundup(MAX(block->size, 1), sizeof(uint64_t));
}

static inline bool block_ends_at(const struct block *block, uint64_t address)
{
	return block->end_rule != END_NEVER_COUNTS && address == block->address + block->size;
}

/* Tells whether a pointer to the address keeps the block alive. */
static inline bool block_contains(const struct block *block, uint64_t address)
{
	return address - block->address < block_span(block) || block_ends_at(block, address);
}
