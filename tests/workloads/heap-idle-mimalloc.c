// SPDX-License-Identifier: GPL-2.0
/* Holds mimalloc, as Python does, and uses it only if it has an argument. */
#include <sys/mman.h>

#include "site.h"

int main(int argc, char **argv)
{
	/* What is left of it in a stripped file, and what it and Python's own allocator map. */
	const char *message = "mimalloc: warning: ", *setting = "reserve_huge_os_pages";
	size_t size = argc > 1 ? 32 << 20 : 1 << 20;

	keep((void *)message);
	keep((void *)setting);
	free(keep(malloc(1)));
	return !argv ||
	       mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
}
