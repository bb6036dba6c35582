// SPDX-License-Identifier: GPL-2.0
/* Builds and searches lists of address ranges. */
#include "range.h"

#include <stdlib.h>

#include "array.h"
#include "base.h"

int range_list_add(struct range_list *list, uint64_t start, uint64_t end)
{
	return ARRAY_PUSH(list->ranges, list->count, list->capacity,
			  (struct address_range){ start, end });
}

int range_list_append(struct range_list *list, const struct range_list *more)
{
	int err = 0;

	for (size_t i = 0; !err && i < more->count; i++)
		err = range_list_add(list, more->ranges[i].start, more->ranges[i].end);
	return err;
}

int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void range_list_merge(struct range_list *list)
{
	size_t last = 0;

	if (!list->count)
		return;
	qsort(list->ranges, list->count, sizeof(*list->ranges), compare_addresses);
	for (size_t i = 1; i < list->count; i++) {
		if (list->ranges[i].start > list->ranges[last].end)
			list->ranges[++last] = list->ranges[i];
		else
			list->ranges[last].end = MAX(list->ranges[last].end, list->ranges[i].end);
	}
	list->count = last + 1;
}

void range_list_release(struct range_list *list)
{
	free(list->ranges);
	*list = (struct range_list){ 0 };
}

size_t range_list_after(const struct range_list *list, uint64_t address)
{
	return SEARCH_FIRST(i, list->count, list->ranges[i].end > address);
}

const struct address_range *range_list_find(const struct range_list *list, uint64_t address)
{
	return RANGE_FIND(list->ranges, list->count, address);
}

bool range_list_next_gap(const struct range_list *list, struct address_range *rest,
			 struct address_range *gap)
{
	size_t i = range_list_after(list, rest->start);

	for (; i < list->count && list->ranges[i].start <= rest->start; i++)
		rest->start = list->ranges[i].end;
	if (rest->start >= rest->end)
		return false;
	*gap = *rest;
	if (i < list->count)
		gap->end = MIN(gap->end, list->ranges[i].start);
	rest->start = gap->end;
	return true;
}
