/* Growing arrays. */
#include "array.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"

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
