/*
 * Conservative marking. A block is put on the work list once, when it is first reached.
 *
 * Every byte may start a candidate, so nearly all of the time goes into rejecting candidates. A
 * small bitmap of the zones that hold blocks does that without a search.
 */
#include "mark.h"

#include <stdlib.h>
#include <string.h>

#include "util/base.h"

#define WORD sizeof(uint64_t)
/* Tags go above the bits that an address needs, and no user address needs fewer than these. */
#define MIN_MASK ((UINT64_C(1) << 47) - 1)
#define ZONE_SHIFT 24
#define ZONE_BITS 18
/* In place of the index of the lost block that a candidate is in. */
#define REACHED SIZE_MAX

struct marker {
	struct block *blocks;
	uint64_t *starts; /* their addresses, packed for the binary search */
	size_t count, stride;
	size_t *work, work_count;
	struct memory memory;
	uint64_t mask, lowest, extent;
	uint64_t zones[(1 << ZONE_BITS) / 64];
};

bool memory_word(const struct memory *memory, uint64_t address, uint64_t *word)
{
	struct extent extent;

	if (!memory->find(memory->context, address, &extent) || extent.start > address)
		return false;
	memcpy(word, extent.bytes + (address - extent.start), WORD);
	return true;
}

static inline size_t zone_of(uint64_t address)
{
	return (address >> ZONE_SHIFT) % (1 << ZONE_BITS);
}

/* Whole words, and at least one, since the low bits of a pointer may be a tag too. */
static inline uint64_t span_of(const struct block *block)
{
	return roundup(MAX(block->size, 1), WORD);
}

static void set_zones(struct marker *marker, const struct block *block)
{
	uint64_t first = block->address >> ZONE_SHIFT;
	uint64_t last = (block->address + span_of(block)) >> ZONE_SHIFT;

	for (uint64_t i = 0; i <= last - first && i < 1 << ZONE_BITS; i++) {
		size_t zone = zone_of((first + i) << ZONE_SHIFT);

		marker->zones[zone / 64] |= UINT64_C(1) << zone % 64;
	}
}

struct marker *marker_new(struct block *blocks, size_t count, const struct memory *memory,
			  size_t stride)
{
	struct marker *marker = calloc(1, sizeof(*marker));
	uint64_t highest = count ? blocks[count - 1].address + span_of(&blocks[count - 1]) : 0;

	if (!marker)
		return NULL;
	marker->blocks = blocks;
	marker->count = count;
	marker->stride = stride;
	marker->memory = *memory;
	marker->starts = calloc(count + 1, sizeof(*marker->starts));
	marker->work = calloc(count + 1, sizeof(*marker->work));
	if (!marker->starts || !marker->work) {
		marker_free(marker);
		return NULL;
	}
	for (marker->mask = MIN_MASK; marker->mask < highest;)
		marker->mask = marker->mask << 1 | 1;
	marker->lowest = count ? blocks[0].address : 0;
	marker->extent = highest - marker->lowest;
	for (size_t i = 0; i < count; i++) {
		marker->starts[i] = blocks[i].address;
		set_zones(marker, &blocks[i]);
		if (blocks[i].reachability == REACHABLE)
			marker->work[marker->work_count++] = i;
	}
	return marker;
}

void marker_free(struct marker *marker)
{
	if (!marker)
		return;
	free(marker->starts);
	free(marker->work);
	free(marker);
}

/* The last block that starts at or before an address, which must not be below the first. */
static size_t block_before(const struct marker *marker, uint64_t address)
{
	size_t first = 0;

	for (size_t count = marker->count; count > 1; count -= count / 2)
		first += marker->starts[first + count / 2] <= address ? count / 2 : 0;
	return first;
}

const struct block *marker_block_before(const struct marker *marker, uint64_t address)
{
	if (!marker->count || address < marker->lowest)
		return NULL;
	return &marker->blocks[block_before(marker, address)];
}

static void point_to(struct marker *marker, size_t index, size_t from)
{
	struct block *block = &marker->blocks[index];

	if (block->reachability != DIRECTLY_LOST || index == from)
		return;
	block->reachability = from == REACHED ? REACHABLE : INDIRECTLY_LOST;
	if (block->reachability == REACHABLE)
		marker->work[marker->work_count++] = index;
}

static bool is_end_of(const struct block *block, uint64_t address)
{
	return block->end_counts && address == block->address + block->size;
}

static __attribute__((noinline)) void follow(struct marker *marker, uint64_t address, size_t from)
{
	size_t index = block_before(marker, address);
	const struct block *block = &marker->blocks[index];

	if (address - block->address < span_of(block) || is_end_of(block, address))
		point_to(marker, index, from);
	if (index && is_end_of(block - 1, address))
		point_to(marker, index - 1, from);
}

/* Tries the words that start in the first `size` bytes. */
static void try_words(struct marker *marker, const unsigned char *bytes, size_t size, size_t from)
{
	const uint64_t mask = marker->mask, lowest = marker->lowest, extent = marker->extent;
	const size_t stride = marker->stride;

	for (size_t i = 0; marker->count && i < size; i += stride) {
		uint64_t address;
		size_t zone;

		memcpy(&address, bytes + i, WORD);
		address &= mask;
		zone = zone_of(address);
		if (__builtin_expect(marker->zones[zone / 64] >> zone % 64 & 1, 0) &&
		    address - lowest <= extent)
			follow(marker, address, from);
	}
}

static void try_range(struct marker *marker, uint64_t start, uint64_t end, size_t from)
{
	struct extent extent;

	start = roundup(start, marker->stride);
	while (start < end && marker->memory.find(marker->memory.context, start, &extent) &&
	       extent.start < end) {
		start = MAX(start, extent.start);
		try_words(marker, extent.bytes + (start - extent.start),
			  MIN(end, extent.end) - start, from);
		start = extent.end;
	}
}

void marker_add_range(struct marker *marker, uint64_t start, uint64_t end)
{
	try_range(marker, start, end, REACHED);
}

void marker_add_bytes(struct marker *marker, const void *bytes, size_t size)
{
	if (size >= WORD)
		try_words(marker, bytes, size - WORD + 1, REACHED);
}

void marker_finish(struct marker *marker)
{
	while (marker->work_count) {
		const struct block *block = &marker->blocks[marker->work[--marker->work_count]];

		marker_add_range(marker, block->address,
				 block->address + block->size + block->slack);
	}
	for (size_t i = 0; i < marker->count; i++) {
		const struct block *block = &marker->blocks[i];

		if (block->reachability != REACHABLE)
			try_range(marker, block->address, block->address + block->size, i);
	}
}
