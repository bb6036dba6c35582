// SPDX-License-Identifier: GPL-2.0
/* Caches and callers are matched by their names. Sums wrap around, since a file may hold anything.
 */
#include "kernel_sum.h"

#include <errno.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"
#include "util/hashmap.h"

struct user_list {
	struct kernel_user *items;
	size_t count;
};

static void add_number(int64_t *sum, int64_t part, bool subtracts)
{
	*sum = (int64_t)(subtracts ? (uint64_t)*sum - (uint64_t)part :
				     (uint64_t)*sum + (uint64_t)part);
}

static struct user_list caches_of(const struct profile *profile)
{
	return (struct user_list){ profile->kernel.caches, profile->kernel.cache_count };
}

static struct user_list callers_of(const struct profile *profile)
{
	return (struct user_list){ profile->kernel.vmalloc_callers,
				   profile->kernel.vmalloc_caller_count };
}

static int add_user(struct arena *arena, struct user_list *sum, struct hashmap *by_name,
		    const struct kernel_user *part, bool subtracts)
{
	uint64_t key = hash_bytes(part->name, strlen(part->name), 0);
	struct kernel_user *user = hashmap_get(by_name, key);

	if (!user) {
		user = &sum->items[sum->count++];
		user->reclaimable = part->reclaimable;
		user->name = arena_string(arena, part->name);
		if (!user->name || hashmap_put(by_name, key, user) ||
		    (part->aliases && !(user->aliases = arena_string(arena, part->aliases))))
			return -ENOMEM;
	}
	add_number(&user->bytes, part->bytes, subtracts);
	add_number(&user->objects, part->objects, subtracts);
	return 0;
}

static int combine_lists(struct profile *result, const struct profile *const *profiles,
			 size_t count, struct user_list (*list_of)(const struct profile *profile),
			 struct user_list *sum)
{
	struct hashmap by_name = { 0 };
	size_t most = 0;
	int err = 0;

	for (size_t i = 0; i < count; i++) {
		if (!list_of(profiles[i]).count)
			return 0;
		most += list_of(profiles[i]).count;
	}
	sum->items = arena_alloc(result->arena, most, sizeof(*sum->items));
	if (!sum->items)
		return -ENOMEM;
	for (size_t i = 0; !err && i < count; i++) {
		struct user_list list = list_of(profiles[i]);

		for (size_t j = 0; !err && j < list.count; j++)
			err = add_user(result->arena, sum, &by_name, &list.items[j],
				       result->difference && i);
	}
	hashmap_clear(&by_name, NULL);
	if (!err)
		ARRAY_SORT(sum->items, sum->count, kernel_user_compare);
	return err;
}

int kernel_accounts_combine(struct profile *result, const struct profile *const *profiles,
			    size_t count)
{
	struct kernel_account sum = { .is_counted = true, .knows_dying_cgroups = true };
	struct user_list caches = { 0 }, callers = { 0 };

	if (!origin_is_kernel_census(&result->origin))
		return 0;
	for (size_t i = 0; i < count; i++) {
		const struct kernel_account *part = &profiles[i]->kernel;
		bool subtracts = result->difference && i;

		for (size_t j = 0; j < KERNEL_PARTS; j++)
			add_number(&sum.parts[j], part->parts[j], subtracts);
		add_number(&sum.dying_cgroups, part->dying_cgroups, subtracts);
		sum.is_counted &= part->is_counted;
		sum.knows_dying_cgroups &= part->knows_dying_cgroups;
	}
	if (!sum.knows_dying_cgroups)
		sum.dying_cgroups = 0;
	if (combine_lists(result, profiles, count, caches_of, &caches) ||
	    combine_lists(result, profiles, count, callers_of, &callers))
		return -ENOMEM;
	sum.caches = caches.items;
	sum.cache_count = caches.count;
	sum.vmalloc_callers = callers.items;
	sum.vmalloc_caller_count = callers.count;
	result->kernel = sum;
	return 0;
}
