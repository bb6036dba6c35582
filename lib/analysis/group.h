/* SPDX-License-Identifier: GPL-2.0 */
/* The certain rows of one space, added up by owner, library, thread name or process. */
#pragma once

#include "model/totals.h"
#include "owner.h"

enum grouping {
	BY_STACK,
	BY_OWNER,
	BY_LIBRARY,
	BY_COMM,
	BY_PROCESS,
	BY_CACHE, /* caches.h makes these */
};

struct group {
	const char *name; /* the function, the library, the thread, or the arguments */
	const char *library; /* an owner's, or NULL */
	struct tally live;
	struct tally per_hour; /* the rate of its growing rows */
	const struct row *largest;
	uint32_t pid; /* 0 unless the group is a known process */
	bool ended;
};

/* The largest group comes first. Groups that add up to nothing are left out. */
struct groups {
	struct group *items;
	size_t count, capacity;
	struct stack_table *strings;
};

/* Release the groups even after a failure. */
int groups_make(struct groups *groups, const struct profile *profile,
		const struct space_total *space, enum grouping by, const struct owner_rules *rules);
void groups_release(struct groups *groups);
