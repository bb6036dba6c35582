// SPDX-License-Identifier: GPL-2.0
/*
 * Many megabytes with a known fate, for checking a sampler. Load it in a throwaway guest only.
 *
 *   echo 'leak 65536' >/sys/module/sampled/parameters/run
 *
 * That has the function sampled_leak() allocate 65,536 KB. What is "leaked" is kept on a list, and
 * 'release 0' frees it all, so that a test can be repeated.
 */
#include <linux/delay.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

#define SMALL 256
#define CACHED 320
#define LARGE (32 << 10)
#define BATCH 400 /* more than a kprobe event can show */
#define ORDER 3
#define SURELY (GFP_KERNEL | __GFP_NOFAIL)

union block {
	union block *next;
	struct rcu_head rcu;
	struct work_struct work;
};

static struct kmem_cache *cache, *twin_cache;
static union block *kept;
static LIST_HEAD(kept_pages);
static void *batch[BATCH];
static struct page *pages[BATCH];

static __always_inline void keep(union block *block)
{
	if (block) {
		block->next = kept;
		kept = block;
	}
}

static __always_inline void keep_pages(struct page *page, unsigned int order)
{
	set_page_private(page, order);
	list_add(&page->lru, &kept_pages);
}

/* The barrier keeps the call out of tail position, so the function shows in the stack. */
#define SCENARIO(name, bytes_per_round, ...)                                    \
	static noinline void sampled_##name(unsigned long bytes)                \
	{                                                                       \
		for (unsigned long i = 0; i < bytes / (bytes_per_round); i++) { \
			__VA_ARGS__;                                            \
			barrier();                                              \
		}                                                               \
	}

static void free_in_callback(struct rcu_head *head)
{
	kfree(head);
}

static void free_in_worker(struct work_struct *item)
{
	kfree(item);
}

static __always_inline void fill_batch(void)
{
	for (int i = 0; i < BATCH; i++)
		batch[i] = kmalloc(SMALL, SURELY);
}

/* The size is hidden, so that the allocator does not know at compile time that it is large. */
static __always_inline void *new_large(void)
{
	size_t size = LARGE;

	OPTIMIZER_HIDE_VAR(size);
	return kmalloc(size, GFP_KERNEL);
}

/* Splits a block, and frees all but its last quarter. */
static __always_inline void keep_a_quarter(struct page *head)
{
	if (!head)
		return;
	split_page(head, ORDER);
	for (int i = 0; i < 1 << ORDER; i++) {
		if (i < 3 << (ORDER - 2))
			__free_page(head + i);
		else
			keep_pages(head + i, 0);
	}
}

/* Every other slot has a page already, which must not count as new. */
static noinline void fill_every_other_slot(void)
{
	for (int i = 0; i < BATCH; i++)
		pages[i] = i % 2 ? ZERO_PAGE(0) : NULL;
}

static __always_inline void take_pages_in_bulk(gfp_t gfp)
{
	fill_every_other_slot();
#ifdef alloc_pages_bulk
	while (alloc_pages_bulk(gfp, BATCH, pages) < BATCH)
#else
	while (alloc_pages_bulk_array(gfp, BATCH, pages) < BATCH)
#endif
		cond_resched();
	for (int i = 0; i < BATCH; i += 2)
		keep_pages(pages[i], 0);
}

SCENARIO(leak, SMALL, keep(kmalloc(SMALL, SURELY)))
SCENARIO(churn, SMALL, kfree(kmalloc(SMALL, SURELY)))
SCENARIO(leak_in_churn, SMALL, keep(kmalloc(SMALL, SURELY)); sampled_churn(10 * SMALL))
SCENARIO(leak_large, LARGE, keep(new_large()))
SCENARIO(leak_cached, CACHED, keep(kmem_cache_alloc(cache, SURELY)))
SCENARIO(leak_twin, CACHED, keep(kmem_cache_alloc(twin_cache, SURELY)))
SCENARIO(leak_in_bulk, BATCH *CACHED,
	 if (kmem_cache_alloc_bulk(cache, GFP_KERNEL, BATCH, batch)) for (int j = 0; j < BATCH; j++)
		 keep(batch[j]))
SCENARIO(by_kfree_rcu, SMALL, union block *block = kmalloc(SMALL, SURELY); kfree_rcu(block, rcu))
SCENARIO(by_call_rcu, SMALL, call_rcu(kmalloc(SMALL, SURELY), free_in_callback);
	 sampled_churn(4 * SMALL))
SCENARIO(by_worker, SMALL, union block *block = kmalloc(SMALL, SURELY);
	 INIT_WORK(&block->work, free_in_worker); schedule_work(&block->work))
SCENARIO(by_bulk, BATCH *SMALL, fill_batch(); kfree_bulk(BATCH, batch))
SCENARIO(all_in_bulk, BATCH *CACHED,
	 if (kmem_cache_alloc_bulk(cache, GFP_KERNEL, BATCH, batch))
		 kmem_cache_free_bulk(cache, BATCH, batch))
SCENARIO(leak_pages, PAGE_SIZE << ORDER, struct page *page = alloc_pages(GFP_KERNEL, ORDER);
	 if (page) keep_pages(page, ORDER))
SCENARIO(churn_pages, PAGE_SIZE << ORDER, free_pages(__get_free_pages(GFP_KERNEL, ORDER), ORDER))
SCENARIO(leak_quarters, PAGE_SIZE << ORDER, keep_a_quarter(alloc_pages(GFP_KERNEL, ORDER)))
SCENARIO(leak_bulk_pages, BATCH / 2 * PAGE_SIZE, take_pages_in_bulk(GFP_KERNEL))
/* The bulk allocator hands these to the usual one, a page at a time. */
SCENARIO(leak_charged_pages, BATCH / 2 * PAGE_SIZE, take_pages_in_bulk(GFP_KERNEL_ACCOUNT))
SCENARIO(leak_movable_pages, BATCH / 2 * PAGE_SIZE, take_pages_in_bulk(GFP_HIGHUSER_MOVABLE))

static unsigned long timer_bytes;
static DECLARE_COMPLETION(timer_done);

static noinline void sampled_timer(struct timer_list *timer)
{
	for (unsigned long i = 0; i < timer_bytes / SMALL; i++)
		keep(kmalloc(SMALL, GFP_ATOMIC));
	complete(&timer_done);
}

static DEFINE_TIMER(timer, sampled_timer);

static void sampled_leak_in_timer(unsigned long bytes)
{
	timer_bytes = bytes;
	mod_timer(&timer, jiffies + 1);
	wait_for_completion(&timer_done);
}

/* Returns once the kernel has run the frees that were deferred, other than those of kfree_rcu. */
static void sampled_wait(unsigned long bytes)
{
	rcu_barrier();
	__flush_workqueue(system_wq);
}

static void sampled_release(unsigned long bytes)
{
	struct page *page, *next;

	while (kept) {
		union block *block = kept;

		kept = block->next;
		kfree(block);
	}
	list_for_each_entry_safe(page, next, &kept_pages, lru)
	{
		unsigned int order = page_private(page);

		list_del(&page->lru);
		set_page_private(page, 0);
		__free_pages(page, order);
	}
}

#define NAMED(name)                   \
	{                             \
#name, sampled_##name \
	}

static const struct {
	const char *name;
	void (*run)(unsigned long bytes);
} scenarios[] = {
	NAMED(leak),
	NAMED(churn),
	NAMED(leak_in_churn),
	NAMED(leak_large),
	NAMED(leak_cached),
	NAMED(leak_twin),
	NAMED(leak_in_bulk),
	NAMED(leak_in_timer),
	NAMED(by_kfree_rcu),
	NAMED(by_call_rcu),
	NAMED(by_worker),
	NAMED(by_bulk),
	NAMED(all_in_bulk),
	NAMED(leak_pages),
	NAMED(churn_pages),
	NAMED(leak_quarters),
	NAMED(leak_bulk_pages),
	NAMED(leak_charged_pages),
	NAMED(leak_movable_pages),
	NAMED(wait),
	NAMED(release),
};

static int run(const char *text, const struct kernel_param *parameter)
{
	unsigned long kilobytes;
	char name[32];

	if (sscanf(text, "%31s %lu", name, &kilobytes) != 2)
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		if (!strcmp(name, scenarios[i].name)) {
			scenarios[i].run(kilobytes << 10);
			return 0;
		}
	}
	return -EINVAL;
}

static const struct kernel_param_ops run_ops = { .set = run };
module_param_cb(run, &run_ops, NULL, 0200);

/* A constructor keeps a cache from being merged with another. */
static void construct(void *object)
{
}

static int __init sampled_init(void)
{
	cache = kmem_cache_create("sampled_cache", CACHED - 8, 64, 0, construct);
	twin_cache = kmem_cache_create("sampled_twin", CACHED - 8, 64, 0, construct);
	return cache && twin_cache ? 0 : -ENOMEM;
}

static void __exit sampled_exit(void)
{
	sampled_wait(0);
	sampled_release(0);
	kmem_cache_destroy(cache);
	kmem_cache_destroy(twin_cache);
}

module_init(sampled_init);
module_exit(sampled_exit);
MODULE_DESCRIPTION("Many megabytes with a known fate");
MODULE_LICENSE("GPL");
