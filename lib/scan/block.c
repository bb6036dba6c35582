// SPDX-License-Identifier: GPL-2.0
/* The table of the groups of blocks. */
#include "block.h"

#include <errno.h>
#include <stdlib.h>

#include "util/array.h"

int block_groups_number(struct block_groups *table, struct block_group group, uint32_t *number)
{
	uintptr_t key = (uintptr_t)group.stack ^ (uintptr_t)group.label;
	/* The map has each number plus one, since it takes NULL for none. */
	uintptr_t known = (uintptr_t)hashmap_get(&table->numbers, key);

	if (!known) {
		known = table->count + 1;
		if (ARRAY_RESERVE(table->groups, table->capacity, known) ||
		    hashmap_put(&table->numbers, key, (void *)known))
			return -ENOMEM;
		table->groups[table->count++] = group;
	}
	*number = (uint32_t)(known - 1);
	return 0;
}

void block_groups_release(struct block_groups *table)
{
	hashmap_clear(&table->numbers, NULL);
	free(table->groups);
	*table = (struct block_groups){ 0 };
}
