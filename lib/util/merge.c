// SPDX-License-Identifier: GPL-2.0
/* Allocates and frees the tree of a merge. */
#include "merge.h"

#include <errno.h>
#include <stdlib.h>

int merge_reset(struct merge *merge, size_t rings)
{
	size_t leaves = 1;

	while (leaves < rings)
		leaves *= 2;
	if (leaves != merge->leaves) {
		struct merge_entry *tree = reallocarray(merge->tree, 2 * leaves, sizeof(*tree));

		if (!tree)
			return -ENOMEM;
		*merge = (struct merge){ tree, leaves };
	}
	for (size_t i = 0; i < 2 * leaves; i++)
		merge->tree[i] = (struct merge_entry){ MERGE_IDLE, 0 };
	return 0;
}

void merge_release(struct merge *merge)
{
	free(merge->tree);
	*merge = (struct merge){ 0 };
}
