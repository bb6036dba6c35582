/* SPDX-License-Identifier: GPL-2.0 */
/* A set of the words of an image. A word's number is its place among the image's runs. */
#pragma once

#include "memory_image.h"

/* A set takes this share of the memory that a copy of the image does. */
#define WORD_SET_SHARE 64

struct word_set {
	const struct memory_image *image;
	uint64_t *bits;
	size_t group_count; /* of 64 words each */
	size_t stride; /* from the bits of one group to those of the next */
};

/* Makes it empty. It must be zeroed, or have been made before. */
int word_set_init(struct word_set *set, const struct memory_image *image);
/*
 * Makes several sets whose bits for a word share a cache line: a copy of `model`, and empty ones.
 * To release the first is to release them all.
 */
int word_set_interleave(struct word_set *sets, size_t count, const struct word_set *model);
void word_set_release(struct word_set *set);

/* Adds or removes the words that start in a part of one run. */
void word_set_change(struct word_set *set, struct address_range range, bool add);
/* The first word from `first` on that is in the set, or that is not; at most `end`. */
size_t word_set_next(const struct word_set *set, size_t first, size_t end, bool in_set);
/* One past the last word before `end` that is in the set. There must be one. */
size_t word_set_end(const struct word_set *set, size_t end);

/* Tells whether the word that has an address is in the set. */
bool word_set_has_address(const struct word_set *set, uint64_t address);

/* Returns the number of the word that has an address, which lies in the run or at its end. */
static inline size_t word_set_number(const struct page_run *run, uint64_t address)
{
	return (run->offset + (address - run->start)) / sizeof(uint64_t);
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
