// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the slab objects that are free and on no freelist: those in sheaves, and those that
 * kfree_rcu() holds back for several seconds. A sheaf is dead as a whole, since its unused slots
 * still name the objects that it handed out last. So are those of kfree_rcu()'s pages,
 * and of NAPI's cache of sk_buffs.
 */
#include <string.h>

#include "kernel_search.h"
#include "util/array.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)
#define MAX_RCU_STATE 4096
#define MAX_CHAIN (1 << 20)
#define RCU_TRIES 4
#define MAX_SPARE_PAGES 1024

struct sheaf_walk {
	struct kernel_search *search;
	uint64_t cache, capacity;
};

static int add_queued(struct kernel_search *search, const void *addresses, size_t count)
{
	int err = SEARCH_RESERVE(search, search->queued, search->queued_capacity,
				 search->queued_count + count);

	if (err || !count)
		return err;
	memcpy(search->queued + search->queued_count, addresses, count * WORD);
	search->queued_count += count;
	return 0;
}

static int read_sheaf(void *context, uint64_t sheaf)
{
	const struct sheaf_walk *walk = context;
	struct kernel_search *search = walk->search;
	const struct kernel_layout *layout = search->kernel.layout;
	uint64_t objects = layout->sheaf.objects.offset, size;

	if (!kcore_read(&search->kernel.kcore, sheaf, search->buffer,
			objects + walk->capacity * WORD))
		return -EAGAIN;
	size = layout_value(&layout->sheaf.size, search->buffer);
	if (layout_value(&layout->sheaf.cache, search->buffer) != walk->cache ||
	    size > walk->capacity)
		return -EAGAIN;
	return add_queued(search, search->buffer + objects, size) ?:
		       search_exclude(search, sheaf + objects, walk->capacity * WORD);
}

static int read_sheaf_at(struct sheaf_walk *walk, uint64_t holder,
			 const struct layout_member *pointer)
{
	uint64_t sheaf = kernel_member(&walk->search->kernel, holder, pointer);

	return sheaf ? unless_raced(read_sheaf(walk, sheaf)) : 0;
}

static int read_barn(struct sheaf_walk *walk, size_t node)
{
	struct kernel_memory *kernel = &walk->search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	const struct layout_member *lists[] = { &layout->sheaf.barn_full,
						&layout->sheaf.barn_empty };
	uint64_t slot = walk->cache + node * layout->cache.nodes.size, barn;
	int err = 0;

	if (layout->cache.barn.size)
		barn = KERNEL_MEMBER(kernel, slot, cache.barn);
	else
		barn = KERNEL_MEMBER(kernel, KERNEL_MEMBER(kernel, slot, cache.nodes),
				     cache.node_barn);
	if (!barn)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(lists) && !err; i++)
		err = unless_raced(kernel_list_visit(kernel, barn + lists[i]->offset,
						     &layout->sheaf.list, read_sheaf, walk));
	return err ?: read_sheaf_at(walk, barn, &layout->sheaf.barn_partial);
}

static int read_sheaves(void *context, uint64_t cache)
{
	struct kernel_search *search = context;
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	struct sheaf_walk walk = { search, cache,
				   KERNEL_MEMBER(kernel, cache, cache.sheaf_capacity) };
	uint64_t percpu = KERNEL_MEMBER(kernel, cache, cache.cpu_sheaves);
	int err = 0;

	if (!percpu || !walk.capacity || walk.capacity > MAX_SLAB_OBJECTS)
		return 0;
	for (size_t i = 0; i < kernel->cpu_count && !err; i++) {
		uint64_t own = percpu + kernel->cpus[i].offset;

		err = read_sheaf_at(&walk, own, &layout->sheaf.main);
		if (!err)
			err = read_sheaf_at(&walk, own, &layout->sheaf.spare);
		if (!err)
			err = read_sheaf_at(&walk, own, &layout->sheaf.rcu_free);
	}
	for (size_t node = 0; node < kernel->node_count && !err; node++)
		err = read_barn(&walk, node);
	return err;
}

/* Reads the objects that are chained through their rcu_heads. */
static int read_rcu_chain(struct kernel_search *search, uint64_t head)
{
	int err = 0;

	for (size_t steps = 0; head && !err; steps++) {
		err = steps < MAX_CHAIN ? add_queued(search, &head, 1) : -EAGAIN;
		head = kcore_word(&search->kernel.kcore, head);
	}
	return err;
}

/* Reads pages of pointers, on a list_head or on a list that ends with NULL. */
static int read_rcu_blocks(struct kernel_search *search, uint64_t head)
{
	struct kcore *kcore = &search->kernel.kcore;
	const struct kernel_layout *layout = search->kernel.layout;
	uint64_t records = layout->kfree_rcu.records.offset, link = kcore_word(kcore, head);
	int err = 0;

	for (size_t steps = 0; link && link != head && !err; steps++) {
		uint64_t count, used;

		if (steps == MAX_CHAIN ||
		    !kcore_read(kcore, link & -kcore->page_size, search->buffer, kcore->page_size))
			return -EAGAIN;
		count = layout_value(&layout->kfree_rcu.count, search->buffer);
		if (count > (kcore->page_size - records) / WORD)
			return -EAGAIN;
		used = records + count * WORD;
		err = add_queued(search, search->buffer + records, count) ?:
			      search_exclude(search, (link & -kcore->page_size) + used,
					     kcore->page_size - used);
		link = layout_value(&layout->kfree_rcu.link, search->buffer);
	}
	return err;
}

/*
 * The spare pages are chained through their first words. If one is taken meanwhile, its link no
 * longer leads to the start of a page.
 */
static int exclude_spare_pages(struct kernel_search *search, uint64_t state)
{
	struct kcore *kcore = &search->kernel.kcore;
	const struct layout_member *spare = &search->kernel.layout->kfree_rcu.spare;
	uint64_t page = spare->size ? kernel_member(&search->kernel, state, spare) : 0;
	int err = 0;

	for (size_t i = 0; i < MAX_SPARE_PAGES && page && !(page % kcore->page_size) && !err; i++) {
		err = search_exclude(search, page, kcore->page_size);
		page = kcore_word(kcore, page);
	}
	return err;
}

static int read_rcu_batch(struct kernel_search *search, uint64_t batch,
			  const struct layout_member *head, const struct layout_member *blocks)
{
	int err = read_rcu_chain(search, kernel_member(&search->kernel, batch, head));

	for (size_t i = 0; i < blocks->count && !err; i++)
		err = read_rcu_blocks(search, batch + blocks->offset + i * blocks->size);
	return err;
}

/* A queue that is taken away meanwhile leads into live memory, so the state must not change. */
static int read_rcu_queues(struct kernel_search *search, uint64_t state)
{
	struct kcore *kcore = &search->kernel.kcore;
	const struct kernel_layout *layout = search->kernel.layout;
	const struct layout_member *batches = &layout->kfree_rcu.batches;
	size_t size = MIN(layout->kfree_rcu.whole.size, MAX_RCU_STATE), mark = search->queued_count;
	unsigned char before[MAX_RCU_STATE], after[MAX_RCU_STATE];
	int err;

	if (!kcore_read(kcore, state, before, size))
		return 0;
	err = read_rcu_batch(search, state, &layout->kfree_rcu.head, &layout->kfree_rcu.blocks);
	for (size_t i = 0; i < batches->count && !err; i++)
		err = read_rcu_batch(search, state + batches->offset + i * batches->size,
				     &layout->kfree_rcu.batch_head,
				     &layout->kfree_rcu.batch_blocks);
	if (!err && (!kcore_read(kcore, state, after, size) || memcmp(before, after, size) != 0))
		err = -EAGAIN;
	if (err)
		search->queued_count = mark;
	return err;
}

static int exclude_spent_napi_slots(struct kernel_search *search)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	const struct layout_member *slots = &layout->napi_cache.slots;
	int err = 0;

	if (!layout->symbol.napi_cache || !layout->napi_cache.count.size)
		return 0;
	for (size_t i = 0; i < kernel->cpu_count && !err; i++) {
		uint64_t cache = layout->symbol.napi_cache + kernel->cpus[i].offset;
		uint64_t count = KERNEL_MEMBER(kernel, cache, napi_cache.count);

		if (count < slots->count)
			err = search_exclude(search, cache + slots->offset + count * WORD,
					     (slots->count - count) * WORD);
	}
	return err;
}

int slab_queues_read(struct kernel_search *search)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	int err = exclude_spent_napi_slots(search);

	if (err)
		return err;
	for (size_t i = 0; layout_has(layout, PART_KFREE_RCU) && i < kernel->cpu_count; i++) {
		uint64_t state = layout->symbol.kfree_rcu + kernel->cpus[i].offset;

		err = -EAGAIN;
		for (int tries = 0; err == -EAGAIN && tries < RCU_TRIES; tries++)
			err = read_rcu_queues(search, state);
		err = unless_raced(err) ?: exclude_spare_pages(search, state);
		if (err)
			return err;
	}
	if (layout_has(layout, PART_SHEAVES))
		err = kernel_list_visit(kernel, layout->symbol.caches, &layout->cache.list,
					read_sheaves, search);
	ARRAY_SORT(search->queued, search->queued_count, compare_addresses);
	return unless_raced(err);
}
