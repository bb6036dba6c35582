// SPDX-License-Identifier: GPL-2.0
/* Speaks of allocators that it does not hold, and maps as much as one of them would. */
#include <stdio.h>
#include <sys/mman.h>

#include "site.h"

int main(void)
{
	puts("mimalloc: off, tcmalloc: off, <jemalloc>: off");
	puts("see reserve_huge_os_pages, TCMALLOC_SKIP_MMAP and abort_conf in their manuals");
	free(keep(malloc(1)));
	return mmap(NULL, 32 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
}
