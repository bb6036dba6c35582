/*
 * Conservative marking. A block is put on the work list once, when it is first reached.
 *
 * Every byte starts a candidate, so nearly all of the time goes into rejecting candidates. A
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
#define NO_BLOCK SIZE_MAX

struct marker {
	struct block *blocks;
	uint64_t *starts; /* their addresses, packed for the binary search */
	size_t count;
	size_t *work, work_count;
	struct memory memory;
	uint64_t mask, lowest, extent;
	uint64_t zones[(1 << ZONE_BITS) / 64];
};

/* Where candidates come from, which decides how the blocks that they point to are marked. */
struct referrer {
	enum root root;
	size_t lost_block; /* or NO_BLOCK if it can be reached */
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

struct marker *marker_new(struct block *blocks, size_t count, const struct memory *memory)
{
	struct marker *marker = calloc(1, sizeof(*marker));
	uint64_t highest = count ? blocks[count - 1].address + span_of(&blocks[count - 1]) : 0;

	if (!marker)
		return NULL;
	marker->blocks = blocks;
	marker->count = count;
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

static void point_to(struct marker *marker, size_t index, const struct referrer *from)
{
	struct block *block = &marker->blocks[index];

	if (block->reachability != DIRECTLY_LOST || index == from->lost_block)
		return;
	block->reachability = from->lost_block == NO_BLOCK ? REACHABLE : INDIRECTLY_LOST;
	if (block->reachability == REACHABLE)
		marker->work[marker->work_count++] = index;
}

/* "new T[0]" allocates only a word for the count, and returns the address after it. */
static bool is_empty_array(const struct block *block, uint64_t address)
{
	return block->size == WORD && address == block->address + WORD;
}

static __attribute__((noinline)) void follow(struct marker *marker, uint64_t address,
					     const struct referrer *from)
{
	size_t index = block_before(marker, address);
	const struct block *block = &marker->blocks[index];
	uint64_t offset = address - block->address;
	bool header = from->root == ROOT_BINS && offset && offset % (2 * WORD) == 0 &&
		      offset + WORD == span_of(block);

	if ((offset < span_of(block) && !header) || is_empty_array(block, address))
		point_to(marker, index, from);
	if (index && is_empty_array(block - 1, address))
		point_to(marker, index - 1, from);
}

/* Tries the words that start in the first `size` bytes. */
static void try_words(struct marker *marker, const unsigned char *bytes, size_t size,
		      const struct referrer *from)
{
	const uint64_t mask = marker->mask, lowest = marker->lowest, extent = marker->extent;

	for (size_t i = 0; marker->count && i < size; i++) {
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

static void try_range(struct marker *marker, uint64_t start, uint64_t end,
		      const struct referrer *from)
{
	struct extent extent;

	while (start < end && marker->memory.find(marker->memory.context, start, &extent) &&
	       extent.start < end) {
		start = MAX(start, extent.start);
		try_words(marker, extent.bytes + (start - extent.start),
			  MIN(end, extent.end) - start, from);
		start = extent.end;
	}
}

void marker_add_range(struct marker *marker, uint64_t start, uint64_t end, enum root root)
{
	try_range(marker, start, end, &(struct referrer){ root, NO_BLOCK });
}

void marker_add_bytes(struct marker *marker, const void *bytes, size_t size)
{
	if (size >= WORD)
		try_words(marker, bytes, size - WORD + 1,
			  &(struct referrer){ ROOT_PLAIN, NO_BLOCK });
}

void marker_finish(struct marker *marker)
{
	while (marker->work_count) {
		const struct block *block = &marker->blocks[marker->work[--marker->work_count]];
		uint64_t end = block->address + block->size;

		marker_add_range(marker, block->address, end, ROOT_PLAIN);
		marker_add_range(marker, end, end + block->slack, ROOT_BINS);
	}
	for (size_t i = 0; i < marker->count; i++) {
		const struct block *block = &marker->blocks[i];

		if (block->reachability != REACHABLE)
			try_range(marker, block->address, block->address + block->size,
				  &(struct referrer){ ROOT_PLAIN, i });
	}
}
