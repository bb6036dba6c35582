// SPDX-License-Identifier: GPL-2.0
/* A cluster has about as many buckets as blocks, so a search within a bucket is short. */
#include "block_index.h"

#include <errno.h>
#include <stdlib.h>

#include "util/array.h"
#include "util/units.h"

#define MAX_CLUSTER_GAP (16 * MIB)

/* Takes the blocks from `first` to `last`. It uses at most a bucket for each, and one more. */
static int add_cluster(struct block_index *index, size_t first, size_t last, size_t *used)
{
	const struct block *blocks = index->blocks;
	uint64_t start = blocks[first].address, span = blocks[last].address - start;
	struct block_cluster *cluster =
		ARRAY_APPEND(index->clusters, index->cluster_count, index->cluster_capacity);
	unsigned int shift = 0;

	if (!cluster)
		return -ENOMEM;
	while (span >> shift > last - first)
		shift++;
	*cluster = (struct block_cluster){ start, *used, (span >> shift) + 1, shift };
	for (uint64_t bucket = 0; bucket < cluster->bucket_count; bucket++) {
		while (first < last && blocks[first + 1].address <= start + (bucket << shift))
			first++;
		index->buckets[(*used)++] = (uint32_t)first;
	}
	index->buckets[(*used)++] = (uint32_t)last;
	address_filter_add(&index->filter, start, blocks[last].address + block_span(&blocks[last]));
	return 0;
}

int block_index_init(struct block_index *index, struct block *blocks, size_t count)
{
	size_t first = 0, used = 0;

	index->blocks = blocks;
	index->count = count;
	index->buckets =
		count > UINT32_MAX ? NULL : array_new_huge(2 * count + 1, sizeof(*index->buckets));
	if (!index->buckets)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (i + 1 < count && blocks[i + 1].address - blocks[i].address <= MAX_CLUSTER_GAP)
			continue;
		if (add_cluster(index, first, i, &used))
			return -ENOMEM;
		first = i + 1;
	}
	return 0;
}

void block_index_release(struct block_index *index)
{
	free(index->clusters);
	free(index->buckets);
}

/* Returns NULL for an address below the first block. */
static inline const uint32_t *bucket_of(const struct block_index *index, uint64_t address)
{
	const struct block_cluster *cluster = index->clusters;

	if (!index->cluster_count || address < cluster->start)
		return NULL;
	for (size_t count = index->cluster_count; count > 1; count -= count / 2)
		cluster += cluster[count / 2].start <= address ? count / 2 : 0;
	return &index->buckets[cluster->first_bucket +
			       MIN((address - cluster->start) >> cluster->shift,
				   cluster->bucket_count - 1)];
}

static inline struct block *search_bucket(const struct block_index *index, const uint32_t *bucket,
					  uint64_t address)
{
	struct block *block = &index->blocks[bucket[0]];

	for (size_t count = (size_t)bucket[1] - bucket[0] + 1; count > 1; count -= count / 2)
		block += block[count / 2].address <= address ? count / 2 : 0;
	return block;
}

struct block *block_index_before(const struct block_index *index, uint64_t address)
{
	const uint32_t *bucket = bucket_of(index, address);

	return bucket ? search_bucket(index, bucket, address) : NULL;
}

void block_index_before_each(const struct block_index *index, const uint64_t *addresses,
			     size_t count, struct block **blocks)
{
	const uint32_t *buckets[MAX_LOOKUPS];

	for (size_t i = 0; i < count; i++) {
		buckets[i] = bucket_of(index, addresses[i]);
		__builtin_prefetch(buckets[i]);
	}
	for (size_t i = 0; i < count; i++) {
		if (buckets[i]) {
			size_t first = buckets[i][0], last = buckets[i][1];

			__builtin_prefetch(&index->blocks[first]);
			__builtin_prefetch(&index->blocks[(first + last + 1) / 2]);
			__builtin_prefetch(&index->blocks[last]);
		}
	}
	for (size_t i = 0; i < count; i++)
		blocks[i] = buckets[i] ? search_bucket(index, buckets[i], addresses[i]) : NULL;
}
