// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps 200 blocks in a global, and forgets them at exit. They are reachable while it is loaded,
 * and unreachable after rmmod. Load it in a throwaway guest only.
 */
#include <linux/module.h>
#include <linux/slab.h>

static void *volatile table[200];

static noinline void lost_gone(void)
{
	for (int i = 0; i < ARRAY_SIZE(table); i++)
		table[i] = kzalloc(1500, GFP_KERNEL);
}

static int gone_init(void)
{
	lost_gone();
	return 0;
}

static void gone_exit(void)
{
}

module_init(gone_init);
module_exit(gone_exit);
MODULE_DESCRIPTION("A leak that outlives its module");
MODULE_LICENSE("GPL");
