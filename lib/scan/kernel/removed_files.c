// SPDX-License-Identifier: GPL-2.0
/*
 * The node of a removed sysfs or cgroup file lives on for as long as its dentry is cached. It still
 * points to its device and to its old neighbours, which have been freed, and one such word can hide
 * a whole lost list. Those words are dead.
 */
#include <string.h>

#include "kernel_search.h"

/* A node's count of users is this once it has been shut down, and the last of them has left. */
#define DEACTIVATED (INT32_MIN + 1)

static bool has_files(const struct kernel_memory *kernel, const struct slub_slab *slab)
{
	return slab->cache->address == kernel->kernfs_cache &&
	       layout_has(kernel->layout, PART_KERNFS);
}

/*
 * Other types may share the cache. A removed node has left its tree, and is its own parent there.
 */
static bool is_removed_file(const struct kernel_layout *layout, const struct slub_slab *slab,
			    uint64_t address)
{
	const unsigned char *node = slab->bytes + (address - slab->address);

	return layout_value(&layout->kernfs.links, node) == address + layout->kernfs.links.offset &&
	       (int32_t)layout_value(&layout->kernfs.users, node) == DEACTIVATED;
}

void removed_files_erase(const struct kernel_memory *kernel, struct slub_slab *slab)
{
	const struct kernel_layout *layout = kernel->layout;
	const struct layout_member *links = &layout->kernfs.links, *owner = &layout->kernfs.owner;

	if (!has_files(kernel, slab))
		return;
	for (size_t i = 0; i < slab->count; i++) {
		uint64_t address = slab->first + i * slab->cache->size;
		unsigned char *node = slab->bytes + (address - slab->address);

		if (!is_removed_file(layout, slab, address))
			continue;
		memset(node + links->offset, 0, links->size);
		memset(node + owner->offset, 0, owner->size);
	}
}

int removed_file_exclude(struct kernel_search *search, const struct slub_slab *slab,
			 uint64_t address)
{
	const struct kernel_layout *layout = search->kernel.layout;
	int err;

	if (!has_files(&search->kernel, slab) || !is_removed_file(layout, slab, address))
		return 0;
	err = search_exclude_member(search, address, &layout->kernfs.links);
	return err ? err : search_exclude_member(search, address, &layout->kernfs.owner);
}
