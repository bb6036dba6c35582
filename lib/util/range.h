/* SPDX-License-Identifier: GPL-2.0 */
/* Ranges of addresses, and lists of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "search.h"

/* The end is the first address after the range. */
struct address_range {
	uint64_t start, end;
};

/* A zeroed list is empty. */
struct range_list {
	struct address_range *ranges;
	size_t count, capacity;
};

int range_list_add(struct range_list *list, uint64_t start, uint64_t end);
int range_list_append(struct range_list *list, const struct range_list *more);
/* Sorts the ranges, and joins those that overlap or touch. */
void range_list_merge(struct range_list *list);
void range_list_release(struct range_list *list);

/* These take a list that is in order, with no overlaps. */

/* Returns the index of the first range that ends after an address, or the count. */
size_t range_list_after(const struct range_list *list, uint64_t address);
/* Returns the range that holds an address, or NULL. */
const struct address_range *range_list_find(const struct range_list *list, uint64_t address);
/* Finds the next part of `rest` that is in none of the ranges, and moves its start past that. */
bool range_list_next_gap(const struct range_list *list, struct address_range *rest,
			 struct address_range *gap);

/*
 * Searches an array of structs that have a `start` and an `end`, and are sorted by the start. Gives
 * the last item that starts at or before an address, if it holds that address, or else NULL.
 */
#define RANGE_FIND(items, count, address)                                                    \
	({                                                                                   \
		size_t after_ = SEARCH_FIRST(at_, count, (items)[at_].start > (address));    \
                                                                                             \
		after_ && (address) < (items)[after_ - 1].end ? &(items)[after_ - 1] : NULL; \
	})

/* Compares addresses for a sort, or structs whose first member is an address. */
int compare_addresses(const void *left, const void *right);

static inline bool range_holds(struct address_range range, uint64_t address)
{
	return range.start <= address && address < range.end;
}
