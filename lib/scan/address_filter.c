// SPDX-License-Identifier: GPL-2.0
/*
 * Nearly all words are no pointers, so a scan's time goes into rejecting them. A bitmap of 16 MB
 * zones does that without a search. Vector code first compares two bytes of many words at once: a
 * process has its heaps under only a few prefixes.
 */
#include "address_filter.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "util/base.h"

#define WORD sizeof(uint64_t)
/* Tags go above the bits that an address needs, and no user address needs fewer than these. */
#define MIN_MASK ((UINT64_C(1) << 47) - 1)
#define ZONE_SHIFT 24
#define ZONES (1 << FILTER_ZONE_BITS)
#define LANES sizeof(byte_vector)
#define GROUP (4 * LANES)
#define PREFETCH_BYTES 2048
/* Below this, the vector code would take an address for a small integer. */
#define MIN_VECTOR_ADDRESS (1 << 16)

typedef uint64_t word_vector __attribute__((vector_size(LANES)));

static void add_prefix(struct address_filter *filter, uint8_t high, uint8_t low)
{
	const byte_vector zero = { 0 };
	uint8_t first = low, last = low;
	size_t i = 0;

	while (i < filter->prefix_count && filter->prefixes[i].high[0] != high)
		i++;
	if (i < filter->prefix_count) {
		const struct address_prefix *old = &filter->prefixes[i];

		first = MIN(low, old->first[0]);
		last = MAX(low, (uint8_t)(old->first[0] + old->span[0]));
	} else if (filter->prefix_count++ >= FILTER_PREFIXES) {
		return;
	}
	filter->prefixes[i] = (struct address_prefix){ zero + high, zero + first,
						       zero + (uint8_t)(last - first) };
}

void address_filter_add(struct address_filter *filter, uint64_t first, uint64_t last)
{
	filter->lowest = filter->mask ? MIN(filter->lowest, first) : first;
	for (filter->mask |= MIN_MASK; filter->mask < last;)
		filter->mask = filter->mask << 1 | 1;
	if (first < MIN_VECTOR_ADDRESS)
		filter->prefix_count = FILTER_PREFIXES + 1;
	for (uint64_t at = first >> 32; at <= last >> 32 && filter->prefix_count <= FILTER_PREFIXES;
	     at++)
		add_prefix(filter, (uint8_t)(at >> 8), (uint8_t)at);
	first >>= ZONE_SHIFT;
	for (uint64_t zone = first; zone <= last >> ZONE_SHIFT && zone - first < ZONES; zone++)
		filter->zones[zone % ZONES / 64] |= UINT64_C(1) << zone % 64;
}

/* Always writes the offset, and returns 1 if it passes. A branch would often be mispredicted. */
static inline size_t try_word(const struct address_filter *filter, const unsigned char *bytes,
			      size_t at, uint16_t *offset)
{
	uint64_t address = address_filter_load(filter, bytes + at);
	uint64_t zone = (address >> ZONE_SHIFT) % ZONES;

	*offset = (uint16_t)at;
	return (filter->zones[zone / 64] >> zone % 64 & (address >= filter->lowest)) ? 1 : 0;
}

static inline byte_vector load_vector(const unsigned char *bytes)
{
	byte_vector vector;

	memcpy(&vector, bytes, sizeof(vector));
	return vector;
}

static inline byte_vector has_prefix(const struct address_prefix *prefix, byte_vector high,
				     byte_vector low)
{
	return (byte_vector)((high == prefix->high) & (low - prefix->first <= prefix->span));
}

/* Sets the lane of each word that has one of the prefixes. Both processors are little-endian. */
static inline byte_vector match_prefixes(const struct address_filter *filter,
					 const unsigned char *bytes)
{
	byte_vector high = load_vector(bytes + 5) & (uint8_t)(filter->mask >> 40);
	byte_vector low = load_vector(bytes + 4), hits = { 0 };
	byte_vector middle = load_vector(bytes + 3) | load_vector(bytes + 2);

	for (size_t i = 0; i < filter->prefix_count; i++)
		hits |= has_prefix(&filter->prefixes[i], high, low);
	return hits & (byte_vector)((high | low | middle) != 0);
}

/* Returns a bit for each lane. All the bits of a lane must be equal. */
static inline uint64_t lane_bits(byte_vector lanes)
{
#ifdef __SSE2__
	return (uint32_t)_mm_movemask_epi8((__m128i)lanes);
#else
	const uint64_t gather = UINT64_C(0x0102040810204080);
	uint64_t halves[2];

	lanes &= 1;
	memcpy(halves, &lanes, sizeof(halves));
	return halves[0] * gather >> 56 | halves[1] * gather >> 56 << 8;
#endif
}

/* Tells whether any of eight aligned words has a prefix. Their bytes 4 and 5 fill a vector. */
static inline bool any_has_prefix(const struct address_filter *filter, const unsigned char *bytes)
{
	uint64_t mask = filter->mask & UINT64_C(0xffff) << 32;
	word_vector packed = ((word_vector)load_vector(bytes) & mask) >> 32 |
			     ((word_vector)load_vector(bytes + LANES) & mask) >> 16 |
			     ((word_vector)load_vector(bytes + 2 * LANES) & mask) |
			     ((word_vector)load_vector(bytes + 3 * LANES) & mask) << 16;
	byte_vector low = (byte_vector)packed, high = (byte_vector)(packed >> 8), hits = { 0 };

	for (size_t i = 0; i < filter->prefix_count; i++)
		hits |= has_prefix(&filter->prefixes[i], high, low);
	return lane_bits(hits) & 0x5555;
}

static inline size_t locate_each(const struct address_filter *filter, const unsigned char *bytes,
				 size_t at, size_t end, size_t stride, uint16_t *restrict offsets)
{
	size_t count = 0;

	for (; at < end; at += stride)
		count += try_word(filter, bytes, at, &offsets[count]);
	return count;
}

static size_t locate_aligned(const struct address_filter *filter, const unsigned char *bytes,
			     size_t size, uint16_t *restrict offsets)
{
	size_t at = 0, count = 0;

	for (; at + GROUP <= size; at += GROUP) {
		__builtin_prefetch(bytes + at + PREFETCH_BYTES);
		if (any_has_prefix(filter, bytes + at))
			count += locate_each(filter, bytes, at, at + GROUP, WORD, offsets + count);
	}
	return count + locate_each(filter, bytes, at, size, WORD, offsets + count);
}

/* The lanes of a group make one mask, which leaves few branches to mispredict. */
static size_t locate_unaligned(const struct address_filter *filter, const unsigned char *bytes,
			       size_t size, uint16_t *restrict offsets)
{
	size_t count = 0;

	for (size_t at = 0; at < size; at += GROUP) {
		uint64_t hits = 0;

		__builtin_prefetch(bytes + at + PREFETCH_BYTES);
		for (size_t lane = 0; lane < GROUP && at + lane < size; lane += LANES) {
			/* The last vector overlaps the one before it. */
			size_t from = MIN(at + lane, size - LANES);
			uint64_t bits = lane_bits(match_prefixes(filter, bytes + from));

			hits |= bits >> (at + lane - from) << lane;
		}
		for (; hits; hits &= hits - 1)
			count += try_word(filter, bytes, at + (size_t)__builtin_ctzll(hits),
					  &offsets[count]);
	}
	return count;
}

/*
 * The end of one plain pointer and the start of the next may read as an unaligned pointer with a
 * tag. That happens where bytes of their addresses repeat.
 */
static bool straddles_pointers(const struct address_filter *filter, const unsigned char *bytes,
			       size_t size, size_t at)
{
	size_t skew = (uintptr_t)(bytes + at) % WORD;
	uint64_t word, around[2], high;

	if (!skew || at < skew || at - skew + WORD >= size)
		return false;
	memcpy(&word, bytes + at, sizeof(word));
	memcpy(around, bytes + at - skew, sizeof(around));
	high = (word & filter->mask) >> 32;
	return word > filter->mask && around[0] <= filter->mask && high && around[1] >> 32 == high;
}

static size_t drop_straddling(const struct address_filter *filter, const unsigned char *bytes,
			      size_t size, uint16_t *restrict offsets, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (!straddles_pointers(filter, bytes, size, offsets[i]))
			offsets[kept++] = offsets[i];
	}
	return kept;
}

size_t address_filter_locate(const struct address_filter *filter, const unsigned char *bytes,
			     size_t size, size_t stride, uint16_t *restrict offsets)
{
	size_t count;

	if (size < LANES || !address_filter_is_vectored(filter))
		count = locate_each(filter, bytes, 0, size, stride, offsets);
	else if (stride == 1)
		count = locate_unaligned(filter, bytes, size, offsets);
	else
		count = locate_aligned(filter, bytes, size, offsets);
	return stride == 1 ? drop_straddling(filter, bytes, size, offsets, count) : count;
}

size_t address_filter_pick(const struct address_filter *filter, const unsigned char *bytes,
			   size_t size, size_t stride, uint64_t *restrict addresses)
{
	uint16_t offsets[FILTER_BATCH];
	size_t count = address_filter_locate(filter, bytes, size, stride, offsets);

	for (size_t i = 0; i < count; i++)
		addresses[i] = address_filter_load(filter, bytes + offsets[i]);
	return count;
}
