/* SPDX-License-Identifier: GPL-2.0 */
/* The owner of a growing array keeps it as a pointer, a count and a capacity. */
#pragma once

#include <stdlib.h>

int array_grow(void *pointer_to_items, size_t *capacity, size_t wanted, size_t item_size);
/* Works as calloc() does, for an array that is read at random. A large one gets huge pages. */
void *array_new_huge(size_t count, size_t item_size);

/* Makes room for `wanted` items, and zeroes the new room. Returns 0 or -ENOMEM. */
#define ARRAY_RESERVE(items, capacity, wanted) \
	((items) && (wanted) <= (capacity) ?   \
		 0 :                           \
		 array_grow(&(items), &(capacity), wanted, sizeof(*(items))))

/* Returns the address of a new last item, or NULL if memory runs out. */
#define ARRAY_APPEND(items, count, capacity) \
	(ARRAY_RESERVE(items, capacity, (count) + 1) ? NULL : &(items)[(count)++])

/* Appends a copy of a value. Returns 0 or -ENOMEM. */
#define ARRAY_PUSH(items, count, capacity, ...)                             \
	({                                                                  \
		int failure_ = ARRAY_RESERVE(items, capacity, (count) + 1); \
                                                                            \
		if (!failure_)                                              \
			(items)[(count)++] = (__VA_ARGS__);                 \
		failure_;                                                   \
	})

/* Unlike qsort(), this takes an array that is still NULL. */
#define ARRAY_SORT(items, count, compare) \
	((count) ? qsort(items, count, sizeof(*(items)), compare) : (void)0)
