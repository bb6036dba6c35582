/* Totals by stack, and within a stack by thread name. */
#include "profile_builder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "stack_builder.h"
#include "util/arena.h"
#include "util/base.h"

struct total {
	const struct stack *stack;
	struct tally live, allocated;
	struct table shares; /* by the address of the name */
};

int sums_add(struct sums *sums, const struct stack *stack, const char *comm, struct tally live,
	     struct tally allocated)
{
	struct total *total;
	struct share *share;

	if (__builtin_add_overflow(sums->sum.bytes, live.bytes, &sums->sum.bytes) ||
	    __builtin_add_overflow(sums->sum.objects, live.objects, &sums->sum.objects))
		return -EOVERFLOW;
	total = stack ? import_record(&sums->by_stack, stack->id, sizeof(*total)) : NULL;
	if (!total)
		return -ENOMEM;
	total->stack = stack;
	tally_add(&total->live, live);
	tally_add(&total->allocated, allocated);
	if (!comm || tally_empty(live))
		return 0;
	share = import_record(&total->shares, (uintptr_t)comm, sizeof(*share));
	if (!share)
		return -ENOMEM;
	share->comm = comm;
	tally_add(&share->live, live);
	return 0;
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	int order = COMPARE(b->live.bytes, a->live.bytes);

	return order ? order : strcmp(a->comm, b->comm);
}

static int add_row(struct profile *profile, const struct total *total)
{
	struct row *row = profile_add_row(profile, total->stack);
	struct share *shares, *share;

	if (!row)
		return -ENOMEM;
	row->live = total->live;
	row->allocated = total->allocated;
	if (!total->shares.count)
		return 0;
	shares = arena_alloc(profile->arena, total->shares.count, sizeof(*shares));
	if (!shares)
		return -ENOMEM;
	TABLE_FOREACH(share, &total->shares)
		shares[row->share_count++] = *share;
	qsort(shares, row->share_count, sizeof(*shares), compare_shares);
	row->shares = shares;
	return 0;
}

struct profile *sums_profile(const struct sums *sums, const struct origin *origin)
{
	struct profile *profile = profile_new(origin);
	const struct total *total;

	if (!profile)
		return NULL;
	TABLE_FOREACH(total, &sums->by_stack) {
		if (add_row(profile, total)) {
			profile_free(profile);
			return NULL;
		}
	}
	profile->counts.allocations = profile->counts.live = (uint64_t)sums->sum.objects;
	return profile;
}

static void total_free(void *item)
{
	struct total *total = item;

	table_clear(&total->shares, free);
	free(total);
}

void sums_clear(struct sums *sums)
{
	table_clear(&sums->by_stack, total_free);
	sums->sum = (struct tally){ 0 };
}
