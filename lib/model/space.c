// SPDX-License-Identifier: GPL-2.0
/* What sets each kind of address space apart. */
#include "space.h"

const struct space_traits space_traits[SPACE_KINDS] = {
	[SPACE_CUSTOM] = { .name = "custom", .hidden_frees = true },
	[SPACE_SLAB] = { .name = "slab", .hidden_frees = true },
	[SPACE_PAGES] = { .name = "pages", .ranges = true },
	[SPACE_PERCPU] = { .name = "percpu" },
	[SPACE_VMALLOC] = { .name = "vmalloc" },
	[SPACE_HEAP] = { .name = "heap" },
	[SPACE_MMAP] = { .name = "mmap", .ranges = true },
};
