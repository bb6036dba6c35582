// SPDX-License-Identifier: GPL-2.0
/*
 * Loses 95,000 slab objects, 100 vmalloc areas and 1,000 percpu areas as it loads, and keeps 26,600
 * others. It cannot be removed, so it is for a throwaway guest only.
 */
#include <linux/fs.h>
#include <linux/shmem_fs.h>
#include <linux/skbuff.h>
#include <linux/timer.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "scenario.h"

#define AREA_SIZE (64 << 10)
#define NEW(size) planted(kzalloc(size, GFP_KERNEL))

struct request_ops {
	void (*done)(struct work_struct *work);
};

struct old_request {
	const struct request_ops *ops;
	struct work_struct work;
	char rest[80];
};

struct session {
	unsigned long id;
	struct list_head link;
	char rest[64];
};

struct parent {
	char *child;
	struct timer_list timer;
	char rest[160];
};

/* An element of a BPF map is like this, with a key of any size. */
struct element {
	char key[5];
	void __percpu *value;
	void *owned;
} __packed;

static LIST_HEAD(sessions);
static LIST_HEAD(doomed);
static DEFINE_XARRAY(handles);
static void *volatile areas[100];
static void *__percpu *volatile counters[200];
static struct element *volatile elements[200];
static struct file *volatile directory;
static struct address_space_operations nfs_dir_aops;

static void request_done(struct work_struct *work)
{
	pr_info("a request is done\n");
}

static void parent_timeout(struct timer_list *timer)
{
	pr_info("a parent is late\n");
}

static void handle_closed(void)
{
	pr_info("a handle is closed\n");
}

static void pair_parted(void)
{
	pr_info("a pair has parted\n");
}

static void tally_kept(void)
{
	pr_info("a tally is kept\n");
}

static const struct request_ops old_request_ops = { request_done };

static void new_request(void)
{
	struct old_request *request = NEW(sizeof(*request));

	request->ops = &old_request_ops;
	INIT_WORK(&request->work, request_done);
	planted(request);
}

static void new_session(struct list_head *list, unsigned int id)
{
	struct session *session = NEW(sizeof(*session));

	session->id = id;
	list_add(&session->link, list);
}

static void *new_handle(void)
{
	void (**handle)(void) = NEW(48);

	*handle = handle_closed;
	return handle;
}

static void new_pair(void)
{
	void **first = NEW(32), **second = NEW(32);

	first[0] = second;
	second[0] = first;
	first[1] = second[1] = pair_parted;
	planted(first);
}

static void new_parent(void)
{
	struct parent *parent = NEW(sizeof(*parent));

	parent->child = NEW(24);
	timer_setup(&parent->timer, parent_timeout, 0);
}

static void *new_tally(void)
{
	void (**tally)(void) = NEW(48);

	*tally = tally_kept;
	return tally;
}

static void __percpu *new_percpu(size_t size)
{
	void __percpu *area = __alloc_percpu(size, sizeof(void *));

	BUG_ON(!area);
	return area;
}

/* Only the last CPU's copy points to the object. */
static void *__percpu *new_counter(void)
{
	void *__percpu *counter = new_percpu(200);

	*per_cpu_ptr(counter, nr_cpu_ids - 1) = new_tally();
	return counter;
}

static struct element *new_element(void)
{
	struct element *element = NEW(sizeof(*element));

	element->value = new_percpu(264);
	element->owned = new_tally();
	return element;
}

/* This file stands in for an NFS directory, whose page cache points to the names in it. */
static void cache_names(void)
{
	struct address_space *mapping;
	struct page *page;
	char **names;

	directory = planted(shmem_file_setup("directory", PAGE_SIZE, NO_FLAGS));
	mapping = directory->f_mapping;
	page = planted(shmem_read_mapping_page(mapping, 0));
	names = page_address(page);
	for (unsigned int n = 0; n < 500; n++)
		names[n] = NEW(48);
	set_page_dirty(page);
	put_page(page);
	nfs_dir_aops = *mapping->a_ops;
	mapping->a_ops = &nfs_dir_aops;
}

/* The page allocator leaves the freelist of an old slab in this word of a page table. */
static void make_page_table(void *stale)
{
	struct folio *table = planted(folio_alloc(GFP_KERNEL | __GFP_ZERO, 0));

	__SetPageTable(&table->page);
	table->index = (unsigned long)stale;
}

SCENARIO(lost_request, 20000, new_request())
SCENARIO(lost_ring, 20000, new_session(&doomed, n))
SCENARIO(lost_pair, 500, new_pair())
SCENARIO(lost_string, 20000, snprintf(NEW(48), 48, "secret-%u", n))
SCENARIO(lost_zeros, 20000, NEW(160))
SCENARIO(lost_charged, 2000, INIT_LIST_HEAD(planted(kzalloc(400, GFP_KERNEL_ACCOUNT))))
/* Each of these three loses a second object: a child, a security blob, and the skb's data. */
SCENARIO(lost_parent, 2000, new_parent())
SCENARIO(lost_file, 2000, planted(filp_open("/dev/null", O_RDONLY, 0)))
SCENARIO(lost_skb, 2000, planted(alloc_skb(500, GFP_KERNEL)))
SCENARIO(lost_area, 100, planted(vzalloc(AREA_SIZE)))
SCENARIO(lost_percpu, 1000, new_percpu(328))
SCENARIO(held_percpu, ARRAY_SIZE(counters), counters[n] = new_counter())
SCENARIO(held_packed, ARRAY_SIZE(elements), elements[n] = new_element())
SCENARIO(held_list, 20000, new_session(&sessions, n))
SCENARIO(held_xarray, 5000, xa_store(&handles, n, new_handle(), GFP_KERNEL))
SCENARIO(held_area, ARRAY_SIZE(areas), areas[n] = planted(vzalloc(AREA_SIZE)))

static int old_objects_init(void)
{
	static scenario_fn *const scenarios[] = {
		lost_request, lost_ring,   lost_pair,	lost_string, lost_zeros, lost_charged,
		lost_parent,  lost_file,   lost_skb,	lost_area,   held_list,	 held_xarray,
		held_area,    lost_percpu, held_percpu, held_packed,
	};

	take_turns(scenarios, ARRAY_SIZE(scenarios));
	cache_names();
	make_page_table(doomed.next);
	list_del_init(&doomed);
	return 0;
}

module_init(old_objects_init);
MODULE_DESCRIPTION("Objects that are lost before anything traces them");
MODULE_LICENSE("GPL");
