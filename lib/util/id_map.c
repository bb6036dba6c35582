/* Numbers things in the order of their first use. */
#include "id_map.h"

#include <errno.h>
#include <stdlib.h>

#include "array.h"

int numbering_add(struct numbering *numbering, const void *item)
{
	if (!item || numbering_find(numbering, item))
		return 0;
	if (ARRAY_RESERVE(numbering->items, numbering->capacity, numbering->count + 1) ||
	    table_put(&numbering->numbers, (uintptr_t)item, (void *)(numbering->count + 1)))
		return -ENOMEM;
	numbering->items[numbering->count++] = item;
	return 0;
}

void numbering_release(struct numbering *numbering)
{
	table_clear(&numbering->numbers, NULL);
	free(numbering->items);
}
