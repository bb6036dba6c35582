// SPDX-License-Identifier: GPL-2.0
/* A library that leaks SIZE bytes in a function called NAME, and 9 in its constructor. */
#include "site.h"

#ifndef NAME
#define NAME plugin_leak
#define SIZE 100
#endif

void plugin_run(void);

/* A tail call, which leaves only the loader on the stack. */
__attribute__((constructor)) static void construct(void)
{
	void *(*volatile allocate)(size_t) = malloc;

	allocate(9);
}

static SITE void NAME(void)
{
	keep(malloc(SIZE));
}

void plugin_run(void)
{
	NAME();
	keep(NULL);
}
