// SPDX-License-Identifier: GPL-2.0
/* Loses four vmalloc areas in code that is gone once it has loaded. The next module lies there. */
#include "scenario.h"

static int __init early_areas_init(void)
{
	for (unsigned int i = 0; i < 4; i++)
		planted(vzalloc(32 << 10));
	return 0;
}

static void __exit early_areas_exit(void)
{
}

module_init(early_areas_init);
module_exit(early_areas_exit);
MODULE_DESCRIPTION("Areas whose caller no longer exists");
MODULE_LICENSE("GPL");
