/* Numbers things in the order of their first use, as a file that lists them once needs. */
#pragma once

#include "hashmap.h"

/* A zeroed one is empty. */
struct numbering {
	struct table numbers;
	const void **items; /* item n is number n + 1 */
	size_t count, capacity;
};

/* From 1 up; 0 for NULL, and for what has not been added. */
static inline size_t numbering_find(const struct numbering *numbering, const void *item)
{
	return (uintptr_t)table_get(&numbering->numbers, (uintptr_t)item);
}

/* Does nothing with NULL, or with what it has already. */
int numbering_add(struct numbering *numbering, const void *item);
void numbering_release(struct numbering *numbering);
