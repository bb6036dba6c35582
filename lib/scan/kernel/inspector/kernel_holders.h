/* SPDX-License-Identifier: GPL-2.0 */
/* Names what holds the candidates that a search has reached. It has no say in a verdict. */
#pragma once

#include "scan/holders.h"
#include "scan/kernel/kernel_globals.h"
#include "scan/kernel/kernel_search.h"

struct kernel_holders {
	/* The caller gives these. */
	struct kernel_search *search;
	const struct kernel_globals *globals;
	uint64_t deadline; /* after which memory that was not traced is no longer followed */

	struct holder_path *paths;
	size_t count;
	struct block_groups groups;
	struct kernel_globals modules;
	struct arena *arena; /* for the rest of the paths' texts */
};

/* The search must have made a pass. This uses up the search's blocks. */
int kernel_holders_find(struct kernel_holders *result);
void kernel_holders_release(struct kernel_holders *holders);
