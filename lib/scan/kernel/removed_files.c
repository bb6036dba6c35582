// SPDX-License-Identifier: GPL-2.0
/*
 * The node of a removed sysfs or cgroup file lives on for as long as its dentry is cached. It still
 * points to its device and to its old neighbours, which have been freed, and one such word can hide
 * a whole lost list. Those words are dead.
 */
#include <string.h>

#include "ram_map.h"

/* A node's count of users is this once it has been shut down, and the last of them has left. */
#define DEACTIVATED (INT32_MIN + 1)

/* Other types may share the cache. A removed node has left its tree, and is its own parent there.
 */
static bool is_removed_file(const struct kernel_layout *layout, uint64_t address,
			    const unsigned char *node)
{
	return layout_value(&layout->kernfs.links, node) == address + layout->kernfs.links.offset &&
	       (int32_t)layout_value(&layout->kernfs.users, node) == DEACTIVATED;
}

void removed_files_erase(const struct ram_map *map, struct slub_slab *slab)
{
	const struct kernel_layout *layout = map->search->kernel.layout;
	const struct layout_member *links = &layout->kernfs.links, *owner = &layout->kernfs.owner;

	if (slab->cache->address != map->kernfs_cache || !layout_has(layout, PART_KERNFS))
		return;
	for (size_t i = 0; i < slab->count; i++) {
		uint64_t address = slab->first + i * slab->cache->size;
		unsigned char *node = slab->bytes + (address - slab->address);

		if (!is_removed_file(layout, address, node))
			continue;
		memset(node + links->offset, 0, links->size);
		memset(node + owner->offset, 0, owner->size);
	}
}
