// SPDX-License-Identifier: GPL-2.0
/*
 * A network namespace that has been taken down is freed only along with the next one, which may
 * never come. Until then it is full of pointers to what it has freed, and one of those can hide a
 * whole lost list. It owns nothing any more, so all of it is dead but its link.
 */
#include "kernel_search.h"

#define MAX_DEAD_NAMESPACES 65536

/* The list may be freed as we walk it. A dead namespace has left that of the live ones. */
static bool is_dead_namespace(struct kernel_memory *kernel, uint64_t net)
{
	uint64_t live_link = net + kernel->layout->net.list.offset;

	return kcore_word(&kernel->kcore, live_link + sizeof(uint64_t)) == LIST_POISON2;
}

int dead_namespaces_exclude(struct kernel_search *search)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	const struct layout_member *member = &layout->net.dead_link;
	uint64_t link = layout->symbol.dead_namespaces, after = member->offset + member->size;
	int err = 0;

	if (!layout_has(layout, PART_DEAD_NAMESPACES))
		return 0;
	for (size_t i = 0; i < MAX_DEAD_NAMESPACES && !err; i++) {
		uint64_t net;

		link = kcore_word(&kernel->kcore, link);
		net = link - member->offset;
		if (!link)
			break;
		if (!is_dead_namespace(kernel, net))
			continue;
		err = search_exclude(search, net, member->offset);
		if (!err)
			err = search_exclude(search, net + after, layout->net.whole.size - after);
	}
	return err;
}
