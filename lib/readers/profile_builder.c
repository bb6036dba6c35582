// SPDX-License-Identifier: GPL-2.0
/* Totals by stack, and within a stack by thread name. */
#include "profile_builder.h"

#include <errno.h>
#include <stdlib.h>

#include "util/arena.h"

struct total {
	const struct stack *stack;
	struct tally live, allocated;
	struct hashmap comm_totals; /* by the address of the name */
};

int profile_builder_add(struct profile_builder *totals, const struct stack *stack, const char *comm,
			struct tally live, struct tally allocated)
{
	struct total *total;
	struct comm_total *comm_total;

	if (__builtin_add_overflow(totals->sum.bytes, live.bytes, &totals->sum.bytes) ||
	    __builtin_add_overflow(totals->sum.objects, live.objects, &totals->sum.objects))
		return -EOVERFLOW;
	total = stack ? hashmap_obtain(&totals->by_stack, stack->id, sizeof(*total)) : NULL;
	if (!total)
		return -ENOMEM;
	total->stack = stack;
	tally_add(&total->live, live);
	tally_add(&total->allocated, allocated);
	if (!comm || tally_empty(live))
		return 0;
	comm_total = hashmap_obtain(&total->comm_totals, (uintptr_t)comm, sizeof(*comm_total));
	if (!comm_total)
		return -ENOMEM;
	comm_total->comm = comm;
	tally_add(&comm_total->live, live);
	return 0;
}

static int add_row(struct profile *profile, const struct total *total)
{
	struct row *row = profile_add_row(profile, total->stack);
	struct comm_total *comm_totals, *comm_total;

	if (!row)
		return -ENOMEM;
	row->live = total->live;
	row->churn.allocated = total->allocated;
	if (!total->comm_totals.count)
		return 0;
	comm_totals = arena_alloc(profile->arena, total->comm_totals.count, sizeof(*comm_totals));
	if (!comm_totals)
		return -ENOMEM;
	HASHMAP_FOREACH(comm_total, &total->comm_totals)
		comm_totals[row->comm_total_count++] = *comm_total;
	qsort(comm_totals, row->comm_total_count, sizeof(*comm_totals), comm_total_compare);
	row->comm_totals = comm_totals;
	return 0;
}

struct profile *profile_builder_profile(const struct profile_builder *totals,
					const struct origin *origin)
{
	struct profile *profile = profile_new(origin);
	const struct total *total;

	if (!profile)
		return NULL;
	HASHMAP_FOREACH(total, &totals->by_stack) {
		if (add_row(profile, total)) {
			profile_free(profile);
			return NULL;
		}
	}
	profile->counts.allocations = profile->counts.live = (uint64_t)totals->sum.objects;
	return profile;
}

static void total_free(void *item)
{
	struct total *total = item;

	hashmap_clear(&total->comm_totals, free);
	free(total);
}

void profile_builder_clear(struct profile_builder *totals)
{
	hashmap_clear(&totals->by_stack, total_free);
	totals->sum = (struct tally){ 0 };
}
