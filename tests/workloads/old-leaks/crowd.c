// SPDX-License-Identifier: GPL-2.0
/*
 * Allocates as many objects of 64 bytes as it is told to, and frees them when it is removed.
 *
 *   listed=N    are on one list; with shuffled=1, its order has nothing to do with their addresses
 *   indexed=N   are in an array
 *   hidden=N    point to a function of this module, and nothing points to them
 */
#include "scenario.h"

#define MASK 0x5a5a5a5a5a5a5a5aUL
/* This is a prime, so its multiples visit every place of a smaller array. */
#define SHUFFLING_STEP 2654435761UL

struct member {
	struct list_head link;
	void (*greet)(void);
	char rest[40];
};

static unsigned long listed, indexed, hidden;
static bool shuffled;
module_param(shuffled, bool, 0);
module_param(listed, ulong, 0);
module_param(indexed, ulong, 0);
module_param(hidden, ulong, 0);

static LIST_HEAD(crowd_list);
static unsigned long *crowd_index, *masked;

static void crowd_greet(void)
{
	pr_info("hello\n");
}

static unsigned long *new_members(unsigned long count, unsigned long mask, void (*greet)(void))
{
	unsigned long *members = planted(vzalloc((count + 1) * sizeof(*members)));

	for (unsigned long i = 0; i < count; i++) {
		struct member *member = planted(kzalloc(sizeof(*member), GFP_KERNEL));

		member->greet = greet;
		members[i] = (unsigned long)member ^ mask;
		cond_resched();
	}
	return members;
}

static void free_members(unsigned long *members, unsigned long count, unsigned long mask)
{
	for (unsigned long i = 0; i < count; i++)
		kfree((void *)(members[i] ^ mask));
	vfree(members);
}

static int crowd_init(void)
{
	unsigned long *members = new_members(listed, 0, NULL), step = shuffled ? SHUFFLING_STEP : 1;

	for (unsigned long i = 0; i < listed; i++)
		list_add(&((struct member *)members[i * step % listed])->link, &crowd_list);
	vfree(members);
	crowd_index = new_members(indexed, 0, NULL);
	masked = new_members(hidden, MASK, crowd_greet);
	return 0;
}

static void crowd_exit(void)
{
	struct member *member, *next;

	list_for_each_entry_safe(member, next, &crowd_list, link) kfree(member);
	free_members(crowd_index, indexed, 0);
	free_members(masked, hidden, MASK);
}

module_init(crowd_init);
module_exit(crowd_exit);
MODULE_DESCRIPTION("Any number of small objects");
MODULE_LICENSE("GPL");
