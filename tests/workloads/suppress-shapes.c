// SPDX-License-Identifier: GPL-2.0
/* Loses two blocks: a parent that points to its child, or with an argument a cycle of the two. */
#include "site.h"

static SITE void **new_parent(void)
{
	return keep(calloc(1, 100));
}

static SITE void **new_child(void)
{
	return keep(calloc(1, 20));
}

static SITE void build(int is_cycle)
{
	void **parent = new_parent(), **child = new_child();

	*parent = child;
	*child = is_cycle ? parent : NULL;
	keep(parent);
}

static SITE void clear_stack(void)
{
	char room[16384] = { 0 };

	keep(room);
}

int main(int argc, char **argv)
{
	build(argv[argc - 1] != argv[0]);
	clear_stack();
}
