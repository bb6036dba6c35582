// SPDX-License-Identifier: GPL-2.0
/*
 * Objects whose reachability is known, for checking a scan of kernel memory. Load it in a throwaway
 * guest only, while the tracer runs. Removing it stops its threads and timers, and frees nothing.
 *
 * The right answer is in the name of the function that allocates. Each makes 200 objects, or 20
 * where they are large, vmalloc'ed or pages, plus any holder that the name implies.
 *
 *   lost_*    Unreachable. *_freed leave a stale pointer in a freed slab object, page or vmalloc
 *             area, and lost_vmalloc one to the slot that its vm_struct then takes. lost_list is a
 *             cycle, and the struct page of a page table has a stale pointer into it.
 *   held_*    Reachable. held_tail_page is held from the last page of a non-compound block, whose
 *             reference count is 0, and held_stack only by a sleeping thread's stack. A page has
 *             pointers into held_list, as stale ones would be; its holder is still `listed`.
 *   moving_*  Reachable, but a thread keeps moving the only pointer, so a pass may miss it.
 *             moving_list changes the object as it does; moving_pointer does not. moving_queue
 *             fills 20 queues, each of which passes ten objects at a time from its head to its
 *             tail, as a CPU does with RCU callbacks that queue themselves again.
 *   hidden_*  Held by a physical address, an XORed or an unaligned pointer. A scan for aligned
 *             pointers calls them unreachable, and is wrong.
 *   freed_*   Freed with no tracepoint. Neither live nor unreachable.
 *
 * nfs_readdir_copy_name() has the name of a site that is known to hide its pointers, and does.
 */
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/percpu.h>
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/timer.h>
#include <linux/vmalloc.h>
#include <linux/xarray.h>

#define MANY 200
#define FEW 20
#define QUEUE_BATCH 10
#define MASK 0x5a5a5a5a5a5a5a5aUL

struct block {
	char first[32];
	union {
		struct list_head link;
		struct rcu_head rcu;
		struct block *next;
		struct timer_list timer;
	};
	char rest[128];
};

#define SCENARIO(name, count, ...)                  \
	static noinline void name(void)             \
	{                                           \
		for (int i = 0; i < (count); i++) { \
			__VA_ARGS__;                \
			barrier();                  \
		}                                   \
	}
#define GFP (GFP_KERNEL | __GFP_ZERO)
#define NEW() ((struct block *)kmalloc(sizeof(struct block), GFP | __GFP_NOFAIL))
#define SCRAMBLE(pointer) ((void *)((unsigned long)(pointer) ^ MASK))
#define DROP(pointer) asm volatile("" : : "r"(pointer) : "memory")

struct table {
	void *volatile slot[MANY];
};

struct queue {
	struct block *head, *tail;
};

static bool ending;
static struct task_struct *sleeper_thread, *mover_thread;
static struct kmem_cache *cache;
static struct table global, tagged, sealed __ro_after_init, large, areas, pages, page_addresses,
	percpus, carriers, physical, xored, here, batch, timers, excused, stale;
static struct table *volatile vtable, *volatile there, *volatile scratch;
static struct table __percpu *dynamic;
static DEFINE_PER_CPU(struct table, fixed);
static void *volatile four_pages;
static volatile struct __packed {
	char pad[3];
	void *slot[MANY];
} unaligned __aligned(8);
static LIST_HEAD(listed);
static LIST_HEAD(queue_here);
static struct list_head *queue_there, *doomed;
static struct queue queues[FEW];
static DEFINE_XARRAY(array);
static size_t big = 20000;
module_param(big, ulong, 0);

static void never(struct timer_list *timer)
{
}

static void again(struct rcu_head *head)
{
	if (!READ_ONCE(ending))
		call_rcu(head, again);
}

static void enqueue(struct queue *queue, struct block *block)
{
	block->next = NULL;
	*(queue->head ? &queue->tail->next : &queue->head) = block;
	queue->tail = block;
}

static void requeue_batch(struct queue *queue)
{
	for (int i = 0; i < QUEUE_BATCH; i++) {
		struct block *first = queue->head;

		queue->head = first->next;
		enqueue(queue, first);
	}
}

static void construct(void *object)
{
}

SCENARIO(lost_kmalloc, MANY, DROP(NEW()))
SCENARIO(lost_small, MANY, DROP(kmalloc(32, GFP_KERNEL)))
SCENARIO(lost_cache, MANY, DROP(kmem_cache_alloc(cache, GFP_KERNEL)))
SCENARIO(lost_list, MANY, list_add(&NEW()->link, doomed))
SCENARIO(lost_slab_freed, MANY, scratch->slot[i] = NEW())
SCENARIO(lost_page_freed, MANY, scratch->slot[i] = NEW(); DROP(1))
SCENARIO(lost_area_freed, MANY, scratch->slot[i] = NEW(); DROP(2))
SCENARIO(lost_large, FEW, DROP(kmalloc(big, GFP)))
SCENARIO(lost_vmalloc, FEW, stale.slot[i] = kmalloc(sizeof(struct vm_struct), GFP);
	 kfree(stale.slot[i]); DROP(vzalloc(64 << 10)))
SCENARIO(lost_pages, FEW, DROP(alloc_pages(GFP, 2)))
SCENARIO(lost_percpu, MANY, DROP(__alloc_percpu(64, 8)))

SCENARIO(held_global, MANY, global.slot[i] = NEW())
SCENARIO(held_sealed, MANY, sealed.slot[i] = NEW())
SCENARIO(held_tagged, MANY, tagged.slot[i] = (char *)NEW() + 3)
SCENARIO(held_list, MANY, list_add(&NEW()->link, &listed);
	 ((struct table *)four_pages)->slot[i] = i % 10 ? NULL : listed.next)
SCENARIO(held_xarray, MANY, xa_store(&array, i * 7, NEW(), GFP_KERNEL))
SCENARIO(held_percpu_static, MANY, raw_cpu_ptr(&fixed)->slot[i] = NEW())
SCENARIO(held_percpu_dynamic, MANY, raw_cpu_ptr(dynamic)->slot[i] = NEW())
SCENARIO(held_vtable, MANY, vtable->slot[i] = NEW())
SCENARIO(held_private, MANY, struct page *page = alloc_page(GFP); carriers.slot[i] = page;
	 set_page_private(page, (unsigned long)NEW()))
SCENARIO(held_tail_page, MANY, ((struct table *)(four_pages + 3 * PAGE_SIZE))->slot[i] = NEW())
SCENARIO(held_timer, MANY, struct block *b = NEW(); timer_setup(&b->timer, never, 0);
	 mod_timer(&b->timer, jiffies + 3600 * HZ); timers.slot[i] = SCRAMBLE(b))
SCENARIO(held_rcu, MANY, call_rcu(&NEW()->rcu, again))
SCENARIO(held_large, FEW, large.slot[i] = kmalloc(big, GFP))
SCENARIO(held_vmalloc, FEW, areas.slot[i] = vzalloc(64 << 10))
SCENARIO(held_pages, FEW, pages.slot[i] = alloc_pages(GFP, 2))
SCENARIO(held_page_address, FEW, page_addresses.slot[i] = (void *)__get_free_pages(GFP, 2))
SCENARIO(held_percpu_area, MANY, percpus.slot[i] = (void *)(unsigned long)__alloc_percpu(64, 8))

SCENARIO(moving_list, MANY, list_add(&NEW()->link, &queue_here))
SCENARIO(moving_pointer, MANY, here.slot[i] = NEW())
SCENARIO(moving_queue, FEW *MANY, enqueue(&queues[i / MANY], NEW()))

SCENARIO(hidden_physical, MANY, physical.slot[i] = (void *)virt_to_phys(NEW()))
SCENARIO(hidden_xor, MANY, xored.slot[i] = SCRAMBLE(NEW()))
SCENARIO(hidden_unaligned, MANY, unaligned.slot[i] = NEW())
SCENARIO(nfs_readdir_copy_name, MANY, excused.slot[i] = SCRAMBLE(NEW()))

SCENARIO(freed_rcu, MANY, struct block *b = NEW(); kfree_rcu(b, rcu))
SCENARIO(freed_bulk, MANY, batch.slot[i] = kmalloc(700, GFP))

/* The page allocator leaves the freelist of an old slab in this word. */
static void make_page_table(void *stale)
{
	struct folio *table = folio_alloc(GFP | __GFP_NOFAIL, 0);

	__SetPageTable(&table->page);
	table->index = (unsigned long)stale;
}

static int held_stack(void *unused)
{
	void *volatile mine[100];

	for (int i = 0; i < ARRAY_SIZE(mine); i++)
		mine[i] = NEW();
	while (!kthread_should_stop())
		schedule_timeout_interruptible(3600 * HZ);
	return !mine[0];
}

static int mover(void *unused)
{
	while (!kthread_should_stop()) {
		for (int i = 0; i < MANY; i++) {
			u32 coin = get_random_u32();
			struct list_head *from = coin & 2 ? &queue_here : queue_there;

			if (coin & 1)
				swap(here.slot[i], there->slot[i]);
			if (!list_empty(from))
				list_move_tail(from->next, coin & 2 ? queue_there : &queue_here);
			if (coin & 4 && i < FEW)
				requeue_batch(&queues[i]);
		}
		msleep(10);
	}
	return 0;
}

static int fates_init(void)
{
	char name[32];

	/* It outlives the module, so its size is not that of another test's cache. */
	snprintf(name, sizeof(name), "fates-%lu", jiffies);
	cache = kmem_cache_create(name, 2 * sizeof(struct block), 0, 0, construct);
	vtable = vzalloc(sizeof(struct table));
	there = vzalloc(sizeof(struct table));
	dynamic = alloc_percpu(struct table);
	four_pages = (void *)__get_free_pages(GFP, 2);
	queue_there = &NEW()->link;
	if (!cache || !vtable || !there || !dynamic || !four_pages)
		return -ENOMEM;
	INIT_LIST_HEAD(queue_there);

	held_global(), held_sealed(), held_tagged(), held_list(), held_xarray();
	held_percpu_static(), held_percpu_dynamic(), held_vtable(), held_private();
	held_tail_page(), held_timer(), held_rcu(), held_large(), held_vmalloc(), held_pages();
	held_page_address(), held_percpu_area();
	moving_list(), moving_pointer(), moving_queue();
	hidden_physical(), hidden_xor(), hidden_unaligned(), nfs_readdir_copy_name();
	sleeper_thread = kthread_run(held_stack, NULL, "fates-stack");
	mover_thread = kthread_run(mover, NULL, "fates-mover");

	lost_kmalloc(), lost_small(), lost_cache(), lost_large(), lost_vmalloc(), lost_pages();
	lost_percpu();

	doomed = &NEW()->link;
	INIT_LIST_HEAD(doomed);
	lost_list();
	make_page_table(doomed->next);
	list_del(doomed);
	kfree(container_of(doomed, struct block, link));
	doomed = NULL;

	scratch = kmalloc(5000, GFP | __GFP_NOFAIL);
	lost_slab_freed();
	kfree(scratch);
	scratch = vzalloc(sizeof(struct table));
	lost_area_freed();
	vfree(scratch);
	scratch = (void *)__get_free_pages(GFP, 2);
	lost_page_freed();
	free_pages((unsigned long)scratch, 2);
	scratch = NULL;

	freed_rcu();
	freed_bulk();
	kfree_bulk(MANY, (void **)batch.slot);
	memset(&batch, 0, sizeof(batch));
	return 0;
}

static void fates_exit(void)
{
	if (!IS_ERR(sleeper_thread))
		kthread_stop(sleeper_thread);
	if (!IS_ERR(mover_thread))
		kthread_stop(mover_thread);
	for (int i = 0; i < MANY; i++)
		timer_delete_sync(&((struct block *)SCRAMBLE(timers.slot[i]))->timer);
	WRITE_ONCE(ending, true);
	synchronize_rcu();
	rcu_barrier();
}

module_init(fates_init);
module_exit(fates_exit);
MODULE_DESCRIPTION("Objects whose reachability is known");
MODULE_LICENSE("GPL");
