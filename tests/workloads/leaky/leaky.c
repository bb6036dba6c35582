// SPDX-License-Identifier: GPL-2.0
/*
 * Allocations with a known fate, for checking leak tracers. Load it in a throwaway guest only.
 *
 *   insmod leaky.ko leak=100 listed=100 ...
 *
 *   echo 1 >/sys/module/leaky/parameters/run
 *
 * Each parameter is a count for the function leaky_<parameter>. Writing to `run` calls them all.
 */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/percpu.h>
#include <linux/skbuff.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

struct block {
	union {
		struct {
			char first[32];
			union {
				struct list_head link;
				struct rcu_head rcu;
				struct work_struct work;
			};
		};
		char bytes[200];
	};
};

static LIST_HEAD(kept);
static LIST_HEAD(kept_in_cache);
static struct kmem_cache *cache;

/* The barrier keeps the call out of tail position, so the function shows in the stack. */
#define SCENARIO(name, help, ...)                         \
	static unsigned int name;                         \
	module_param(name, uint, 0444);                   \
	MODULE_PARM_DESC(name, help);                     \
	static noinline void leaky_##name(void)           \
	{                                                 \
		for (unsigned int i = 0; i < name; i++) { \
			__VA_ARGS__;                      \
			barrier();                        \
		}                                         \
	}
#define NEW_BLOCK() ((struct block *)kzalloc(sizeof(struct block), GFP_KERNEL | __GFP_NOFAIL))
#define DROP(pointer) asm volatile("" : : "r"(pointer))

static void free_later(struct work_struct *item)
{
	kfree(container_of(item, struct block, work));
}

SCENARIO(leak, "200-byte blocks, leaked", DROP(NEW_BLOCK()))
SCENARIO(listed, "200-byte blocks, on a global list until rmmod",
	 list_add(&NEW_BLOCK()->link, &kept))
SCENARIO(by_rcu, "200-byte blocks, freed by kfree_rcu", struct block *block = NEW_BLOCK();
	 kfree_rcu(block, rcu))
SCENARIO(by_bulk, "200-byte blocks, freed by kfree_bulk", void *block = NEW_BLOCK();
	 kfree_bulk(1, &block))
SCENARIO(by_cache_bulk, "cache objects, freed by kmem_cache_free_bulk",
	 void *block = kmem_cache_alloc(cache, GFP_KERNEL | __GFP_NOFAIL);
	 kmem_cache_free_bulk(cache, 1, &block))
SCENARIO(by_work, "200-byte blocks, freed from a workqueue", struct block *block = NEW_BLOCK();
	 INIT_WORK(&block->work, free_later); schedule_work(&block->work))
SCENARIO(large, "20,000-byte kmallocs, leaked", size_t size = 20000; OPTIMIZER_HIDE_VAR(size);
	 DROP(kzalloc(size, GFP_KERNEL)))
SCENARIO(large_freed, "20,000-byte kmallocs, freed", size_t size = 20000; OPTIMIZER_HIDE_VAR(size);
	 kfree(kzalloc(size, GFP_KERNEL)))
SCENARIO(virt, "64 KiB vmallocs, leaked", DROP(vzalloc(64 << 10)))
SCENARIO(pages, "order-2 pages, leaked", DROP(alloc_pages(GFP_KERNEL | __GFP_ZERO, 2)))
SCENARIO(per_cpu, "64-byte percpu areas, leaked", DROP(__alloc_percpu(64, 8)))
SCENARIO(printed, "strings from kasprintf, leaked", DROP(kasprintf(GFP_KERNEL, "block %u", i)))
SCENARIO(skb, "socket buffers, leaked", DROP(alloc_skb(100, GFP_KERNEL)))
SCENARIO(helpers_freed, "strings and socket buffers, freed",
	 kfree(kasprintf(GFP_KERNEL, "block %u", i));
	 kfree_skb(alloc_skb(100, GFP_KERNEL)))
SCENARIO(cached, "objects of the module's cache, on a global list until rmmod",
	 struct block *block = kmem_cache_alloc(cache, GFP_KERNEL | __GFP_NOFAIL);
	 list_add(&block->link, &kept_in_cache))
SCENARIO(in_work, "200-byte blocks, leaked by a work item", DROP(NEW_BLOCK()))

static void run_in_worker(struct work_struct *item)
{
	leaky_in_work();
}

static DECLARE_WORK(leak_work, run_in_worker);

/* Whole batches, so that no address is reused before the last one is freed. */
static unsigned int by_batch;
module_param(by_batch, uint, 0444);
MODULE_PARM_DESC(by_batch, "200-byte blocks, freed by one kfree_bulk");

static noinline void leaky_by_batch(void)
{
	void **blocks = kcalloc(by_batch, sizeof(*blocks), GFP_KERNEL);

	if (!blocks)
		return;
	for (unsigned int i = 0; i < by_batch; i++)
		blocks[i] = NEW_BLOCK();
	kfree_bulk(by_batch, blocks);
	kfree(blocks);
}

/* A driver's own allocator, which only probes can trace. It hands out numbered places. */
#define OPAQUE noinline __attribute__((noipa))

static OPAQUE void *leaky_pool_get(struct list_head *owner, size_t size)
{
	static unsigned long next = 1UL << 20;

	return (void *)(next += size);
}

static OPAQUE void leaky_pool_put(struct list_head *owner, void *place)
{
}

SCENARIO(pool, "24-byte places in the pool, of which every other one is given back",
	 void *place = leaky_pool_get(&kept, 24);
	 if (i % 2) leaky_pool_put(&kept, place))

/* This code is freed as soon as the module has loaded. */
static unsigned int at_init;
module_param(at_init, uint, 0444);
MODULE_PARM_DESC(at_init, "200-byte blocks, leaked while the module loads");

static noinline void __init leaky_at_init(void)
{
	for (unsigned int i = 0; i < at_init; i++)
		DROP(NEW_BLOCK());
}

/* A cache with a constructor is never merged with another. */
static void construct(void *object)
{
}

static int leaky_run(const char *value, const struct kernel_param *parameter)
{
	if (!cache)
		return -EAGAIN;
	leaky_leak();
	leaky_listed();
	leaky_large();
	leaky_large_freed();
	leaky_virt();
	leaky_pages();
	leaky_per_cpu();
	leaky_by_work();
	leaky_by_rcu();
	leaky_by_bulk();
	leaky_by_cache_bulk();
	leaky_by_batch();
	leaky_pool();
	leaky_printed();
	leaky_skb();
	leaky_helpers_freed();
	leaky_cached();
	schedule_work(&leak_work);
	flush_work(&leak_work);
	return 0;
}
module_param_call(run, leaky_run, NULL, NULL, 0200);

static int __init leaky_init(void)
{
	leaky_at_init();
	cache = kmem_cache_create("leaky", sizeof(struct block), 0, 0, construct);
	return cache ? 0 : -ENOMEM;
}

static void leaky_exit(void)
{
	struct block *block, *next;

	list_for_each_entry_safe(block, next, &kept, link) kfree(block);
	list_for_each_entry_safe(block, next, &kept_in_cache, link) kmem_cache_free(cache, block);
	kmem_cache_destroy(cache);
}

module_init(leaky_init);
module_exit(leaky_exit);
MODULE_DESCRIPTION("Allocations with a known fate");
MODULE_LICENSE("GPL");
