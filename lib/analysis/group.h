/* The certain rows of one space, added up by owner, by library or by thread name. */
#pragma once

#include "model/totals.h"
#include "option.h"

enum grouping {
	BY_STACK,
	BY_OWNER,
	BY_LIBRARY,
	BY_COMM,
};

struct group {
	const char *name; /* the function, the library or the thread */
	const char *library; /* an owner's, or NULL */
	struct tally live;
	struct tally per_hour; /* of its growing rows */
	const struct row *largest;
};

/* Largest first. Those that add up to nothing are left out. */
struct groups {
	struct group *items;
	size_t count, capacity;
	struct stack_table *strings;
};

/* `allocators` is as for stack_owner(). Release the groups even after a failure. */
int groups_make(struct groups *groups, const struct profile *profile,
		const struct space_total *space, enum grouping by,
		const struct option_list *allocators);
void groups_release(struct groups *groups);
