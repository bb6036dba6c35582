/* A set of the words of a snapshot. A word's number is its place in the snapshot's buffer. */
#pragma once

#include "memory_image.h"

/* A set takes this share of the memory that the snapshot does. */
#define WORD_SET_SHARE 64

struct word_set {
	const unsigned char *buffer;
	uint64_t *bits;
	size_t group_count; /* of 64 words each */
	size_t stride; /* from the bits of one group to those of the next */
};

/* Makes it empty. It must be zeroed, or have been made before. */
int word_set_init(struct word_set *set, const struct memory_image *copy);
/*
 * Makes several sets whose bits for a word share a cache line: a copy of `model`, and empty ones.
 * To release the first is to release them all.
 */
int word_set_interleave(struct word_set *sets, size_t count, const struct word_set *model);
void word_set_release(struct word_set *set);

/* Adds or removes the words that start in an extent of the snapshot. */
void word_set_change(struct word_set *set, const struct extent *extent, bool add);
/* The first word from `first` on that is in the set, or that is not; at most `end`. */
size_t word_set_next(const struct word_set *set, size_t first, size_t end, bool in_set);
/* One past the last word before `end` that is in the set. There must be one. */
size_t word_set_end(const struct word_set *set, size_t end);

/* The number of the first word that starts at or after these bytes. */
static inline size_t word_set_number(const struct word_set *set, const unsigned char *bytes)
{
	return ((size_t)(bytes - set->buffer) + 7) / 8;
}

static inline uint64_t *word_set_group(const struct word_set *set, size_t word)
{
	return &set->bits[word / 64 * set->stride];
}

static inline bool word_set_has(const struct word_set *set, size_t word)
{
	return *word_set_group(set, word) >> word % 64 & 1;
}

static inline void word_set_add(struct word_set *set, size_t word)
{
	*word_set_group(set, word) |= UINT64_C(1) << word % 64;
}
