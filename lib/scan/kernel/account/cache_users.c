// SPDX-License-Identifier: GPL-2.0
/* Lists the slab caches that have any slab, each with the names that it stands for. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel_users.h"
#include "sources/events/slabinfo.h"
#include "util/arena.h"
#include "util/array.h"

static int describe_cache(struct stack_table *stacks, const struct slab_aliases *aliases,
			  const struct slab_cache *cache, struct kernel_user *user)
{
	char *others = slab_aliases_of(aliases, cache->name);

	if (!others)
		return -ENOMEM;
	*user = (struct kernel_user){
		.name = stack_table_string(stacks, cache->name, strlen(cache->name)),
		.bytes = (int64_t)(cache->pages * (uint64_t)getpagesize()),
		.objects = (int64_t)cache->objects,
		.reclaimable = cache->reclaimable,
	};
	if (*others && !(user->aliases = stack_table_string(stacks, others, strlen(others))))
		user->name = NULL;
	free(others);
	return user->name ? 0 : -ENOMEM;
}

static int list_caches(struct profile *profile, struct stack_table *stacks,
		       struct slabinfo *slabinfo, const struct slab_aliases *aliases,
		       int64_t slab_bytes)
{
	struct kernel_account *account = &profile->kernel;
	size_t most = 1;

	for (const struct slab_cache *cache = slabinfo->caches; cache; cache = cache->next)
		most++;
	account->caches = arena_alloc(profile->arena, most, sizeof(*account->caches));
	if (!account->caches)
		return -ENOMEM;
	for (struct slab_cache *cache = slabinfo->caches; cache; cache = cache->next) {
		struct kernel_user *user = &account->caches[account->cache_count];

		if (!cache->pages)
			continue;
		if (slabinfo_examine(slabinfo, cache) ||
		    describe_cache(stacks, aliases, cache, user))
			return -ENOMEM;
		slab_bytes -= user->bytes;
		account->cache_count++;
	}
	if (slab_bytes > 0)
		account->caches[account->cache_count++] =
			(struct kernel_user){ LARGE_KMALLOC, .bytes = slab_bytes };
	ARRAY_SORT(account->caches, account->cache_count, kernel_user_compare);
	return 0;
}

int kernel_users_read_caches(struct profile *profile, struct stack_table *stacks,
			     int64_t slab_bytes)
{
	struct slabinfo slabinfo = { 0 };
	struct slab_aliases aliases = { 0 };
	int err = slabinfo_read(&slabinfo);

	if (!err && !slabinfo.caches)
		err = slabinfo.failure ? slabinfo.failure : -ENODATA;
	if (!err)
		err = slab_aliases_read(&aliases);
	if (!err)
		err = list_caches(profile, stacks, &slabinfo, &aliases, slab_bytes);
	slab_aliases_release(&aliases);
	slabinfo_release(&slabinfo);
	return err;
}
