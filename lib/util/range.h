/* Ranges of addresses, and lists of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
/* Sorts the ranges, and joins those that overlap or touch. */
void range_list_merge(struct range_list *list);
void range_list_release(struct range_list *list);

/* These two take a list that is in order, with no overlaps. */

/* Returns the index of the first range that ends after an address, or the count. */
size_t range_list_after(const struct range_list *list, uint64_t address);
/* Returns the range that holds an address, or NULL. */
const struct address_range *range_list_find(const struct range_list *list, uint64_t address);

static inline bool range_holds(struct address_range range, uint64_t address)
{
	return range.start <= address && address < range.end;
}
