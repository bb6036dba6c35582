// SPDX-License-Identifier: GPL-2.0
/* Grows arrays, and allocates large ones. */
#include "array.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base.h"

#define HUGE_PAGE ((uintptr_t)2 << 20)

int array_grow(void *pointer_to_items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = MAX(wanted, *capacity + *capacity / 2 + 8);
	char *items;

	memcpy(&items, pointer_to_items, sizeof(items));
	items = reallocarray(items, grown, item_size);
	if (!items)
		return -ENOMEM;
	memset(items + *capacity * item_size, 0, (grown - *capacity) * item_size);
	memcpy(pointer_to_items, &items, sizeof(items));
	*capacity = grown;
	return 0;
}

void *array_new_huge(size_t count, size_t item_size)
{
	void *items = calloc(count, item_size);
	uintptr_t start = roundup((uintptr_t)items, HUGE_PAGE);
	uintptr_t end = ((uintptr_t)items + count * item_size) & -HUGE_PAGE;

	if (items && start < end)
		madvise((void *)start, end - start, MADV_HUGEPAGE);
	return items;
}
