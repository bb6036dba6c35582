/* SPDX-License-Identifier: GPL-2.0 */
/* Goes through the words of a range that are not zero. The image may be read between two steps. */
#pragma once

#include "instance.h"

struct word_search {
	struct jemalloc *jemalloc;
	/* This part of the range has yet to be copied. */
	struct address_range rest;
	/* These are the last word that was found, and its address. */
	uint64_t value, address;
	uint64_t copy_address;
	size_t next, count;
	uint64_t copy[512];
};

void word_search_start(struct word_search *search, struct jemalloc *jemalloc, uint64_t start,
		       uint64_t end);
/* Copies the next written words. Returns false at the end of the range, or of the budget. */
bool word_search_refill(struct word_search *search);

static inline bool word_search_next(struct word_search *search)
{
	do {
		while (search->next < search->count) {
			size_t at = search->next++;

			if (search->copy[at]) {
				search->value = search->copy[at];
				search->address = search->copy_address + at * WORD;
				return true;
			}
		}
	} while (word_search_refill(search));
	return false;
}
