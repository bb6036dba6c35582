// SPDX-License-Identifier: GPL-2.0
/* A program that brings its own malloc(), and leaks from it. */
#include "site.h"

static char arena[1 << 20] __attribute__((aligned(16)));
static size_t used;

SITE void *malloc(size_t size)
{
	used += (size + 16) & ~(size_t)15;
	return used < sizeof(arena) ? arena + sizeof(arena) - used : NULL;
}

SITE void free(void *ptr)
{
	keep(ptr);
}

static SITE void leak(void)
{
	keep(malloc(77));
}

int main(void)
{
	leak();
	return 0;
}
