// SPDX-License-Identifier: GPL-2.0
/*
 * Decodes a slab's freelist, and that of the CPU whose active slab it is. Both change as we read.
 * The first is believed if it is as long as the descriptor says, and the second if the CPU's
 * transaction id is the same afterwards.
 */
#include "slabs.h"

#include <byteswap.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

#define DECODE_TRIES 4

struct slub_cache *slub_cache_at(struct slub_caches *caches, uint64_t address)
{
	struct slub_cache model = { address }, *cache = hashmap_get(&caches->by_address, address);
	struct kernel_memory *kernel = caches->kernel;
	const struct kernel_layout *layout = kernel->layout;

	if (cache)
		return cache;
	model.size = KERNEL_MEMBER(kernel, address, cache.size);
	model.object_size = KERNEL_MEMBER(kernel, address, cache.object_size);
	model.left_pad = KERNEL_MEMBER(kernel, address, cache.red_left_pad);
	model.link_offset = KERNEL_MEMBER(kernel, address, cache.offset);
	model.random = KERNEL_MEMBER(kernel, address, cache.random);
	if (layout_has(layout, PART_CPU_SLABS))
		model.cpu_slab = KERNEL_MEMBER(kernel, address, cache.cpu_slab);
	if (model.size < model.left_pad + model.link_offset + sizeof(uint64_t) ||
	    model.size < model.object_size)
		return NULL;
	cache = hashmap_obtain(&caches->by_address, address, sizeof(*cache));
	if (cache)
		*cache = model;
	return cache;
}

static void free_cache(void *item)
{
	struct slub_cache *cache = item;

	free(cache->active);
	free(cache);
}

void slub_caches_clear(struct slub_caches *caches)
{
	hashmap_clear(&caches->by_address, free_cache);
}

/* Returns the length of the list, or -1 if it leaves the slab's objects or meets one twice. */
static int64_t follow_freelist(struct slub_slab *slab, bool hardened, uint64_t object)
{
	const struct slub_cache *cache = slab->cache;
	int64_t length = 0;

	for (; object; length++) {
		uint64_t index = (object - slab->first) / cache->size;
		uint64_t link = object + cache->link_offset;

		if (index >= slab->count || object != slab->first + index * cache->size ||
		    slub_is_free(slab, index))
			return -1;
		slub_set_free(slab, index);
		memcpy(&object, slab->bytes + (link - slab->address), sizeof(object));
		if (hardened)
			object ^= cache->random ^ bswap_64(link);
	}
	return length;
}

static uint64_t search_active(const struct kernel_memory *kernel, const struct slub_cache *cache,
			      uint64_t descriptor)
{
	for (size_t i = 0; cache->active && i < kernel->cpu_count; i++) {
		if (cache->active[i] == descriptor)
			return cache->cpu_slab + kernel->cpus[i].offset;
	}
	return 0;
}

/*
 * Returns the kmem_cache_cpu whose active slab this is, or 0. It asks every CPU again only if an
 * owner is `likely`, or the known one has moved on.
 */
static uint64_t find_owner(struct kernel_memory *kernel, struct slub_cache *cache,
			   uint64_t descriptor, bool likely)
{
	uint64_t owner = search_active(kernel, cache, descriptor);

	if (owner ? KERNEL_MEMBER(kernel, owner, cpu_slab.slab) == descriptor :
		    cache->active && !likely)
		return owner;
	if (!cache->active)
		cache->active = calloc(kernel->cpu_count, sizeof(*cache->active));
	for (size_t i = 0; cache->active && i < kernel->cpu_count; i++)
		cache->active[i] = KERNEL_MEMBER(kernel, cache->cpu_slab + kernel->cpus[i].offset,
						 cpu_slab.slab);
	return search_active(kernel, cache, descriptor);
}

static bool read_cpu_freelist(struct slub_slab *slab, struct kernel_memory *kernel, uint64_t owner,
			      uint64_t *head)
{
	uint64_t tid = KERNEL_MEMBER(kernel, owner, cpu_slab.tid);

	*head = KERNEL_MEMBER(kernel, owner, cpu_slab.freelist);
	return kcore_read(&kernel->kcore, slab->address, slab->bytes, slab->size) &&
	       KERNEL_MEMBER(kernel, owner, cpu_slab.tid) == tid;
}

static bool decode_once(struct slub_slab *slab, struct slub_caches *caches, const void *descriptor)
{
	struct kernel_memory *kernel = caches->kernel;
	const struct kernel_layout *layout = kernel->layout;
	uint64_t head = layout_value(&layout->slab.freelist, descriptor), cpu_head = 0;
	uint64_t in_use = layout_value(&layout->slab.inuse, descriptor);
	bool hardened = layout->cache.random.size;

	slab->cache = slub_cache_at(caches, layout_value(&layout->slab.cache, descriptor));
	slab->count = layout_value(&layout->slab.objects, descriptor);
	if (!slab->cache || !slab->count || slab->count > MAX_SLAB_OBJECTS ||
	    in_use > slab->count || slab->count * slab->cache->size > slab->size)
		return false;
	slab->first = slab->address + slab->cache->left_pad;
	memset(slab->free, 0, howmany(slab->count, 64) * sizeof(*slab->free));

	/* A frozen slab with no freelist of its own has given it to a CPU. */
	if (slab->cache->cpu_slab && layout_value(&layout->slab.frozen, descriptor)) {
		uint64_t owner = find_owner(kernel, slab->cache,
					    kernel_descriptor(kernel, slab->address), !head);

		if (owner ? !read_cpu_freelist(slab, kernel, owner, &cpu_head) : !head)
			return false;
	}
	return follow_freelist(slab, hardened, head) == (int64_t)(slab->count - in_use) &&
	       follow_freelist(slab, hardened, cpu_head) >= 0;
}

bool slub_slab_decode(struct slub_slab *slab, struct slub_caches *caches, const void *descriptor)
{
	struct kernel_memory *kernel = caches->kernel;
	unsigned char fresh[MAX_DESCRIPTOR_SIZE];

	for (int tries = 1; !decode_once(slab, caches, descriptor); tries++) {
		descriptor = fresh;
		if (tries == DECODE_TRIES ||
		    !kcore_read(&kernel->kcore, kernel_descriptor(kernel, slab->address), fresh,
				kernel->layout->page.whole.size) ||
		    !kcore_read(&kernel->kcore, slab->address, slab->bytes, slab->size))
			return false;
	}
	return true;
}
