/* SPDX-License-Identifier: GPL-2.0 */
/* Picks the words that may point into some ranges of addresses, at a small cost for each byte. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* One call of address_filter_pick() takes at most this many bytes. */
#define FILTER_BATCH 512
#define FILTER_ZONE_BITS 18
#define FILTER_PREFIXES 4

typedef uint8_t byte_vector __attribute__((vector_size(16)));

/* A zeroed filter passes nothing. */
struct address_filter {
	uint64_t mask; /* The mask clears the tag of a pointer. */
	uint64_t lowest;
	/* A prefix is bits 40 to 47 of some addresses, with the range of their bits 32 to 39. */
	struct address_prefix {
		byte_vector high, first, span; /* Every lane has the same value. */
	} prefixes[FILTER_PREFIXES];
	/* This exceeds FILTER_PREFIXES if the prefixes are of no use. */
	size_t prefix_count;
	uint64_t zones[(1 << FILTER_ZONE_BITS) / 64];
};

/* Lets the addresses from `first` to `last` pass, and others near them. */
void address_filter_add(struct address_filter *filter, uint64_t first, uint64_t last);

/*
 * Tries the words that start in `size` bytes, at multiples of a stride of 1 or 8. Writes those that
 * pass to `addresses`, without their tags, and returns how many there are. That array
 * has room for every word that is tried.
 */
size_t address_filter_pick(const struct address_filter *filter, const unsigned char *bytes,
			   size_t size, size_t stride, uint64_t *addresses);
/* Does the same, but writes where in the bytes each of them starts. */
size_t address_filter_locate(const struct address_filter *filter, const unsigned char *bytes,
			     size_t size, size_t stride, uint16_t *offsets);

/* Returns the word that starts at these bytes, without its tag. */
static inline uint64_t address_filter_load(const struct address_filter *filter,
					   const unsigned char *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word & filter->mask;
}

/* A filter that is not vectored tries each word by itself. */
static inline bool address_filter_is_vectored(const struct address_filter *filter)
{
	return filter->prefix_count <= FILTER_PREFIXES && !(filter->mask >> 48);
}
