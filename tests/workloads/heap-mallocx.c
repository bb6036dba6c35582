// SPDX-License-Identifier: GPL-2.0
/* jemalloc's extended calls, found as programs find them: through weak symbols. */
#include "site.h"

#define WEAK __attribute__((weak))

WEAK void *mallocx(size_t size, int flags);
WEAK void *rallocx(void *old, size_t size, int flags);
WEAK size_t xallocx(void *block, size_t size, size_t extra, int flags);
WEAK void dallocx(void *block, int flags);
WEAK void sdallocx(void *block, size_t size, int flags);

static SITE void extended(void)
{
	enum {
		ALIGN_256 = 8,
		ZERO = 0x40
	};
	char *block = mallocx(100, ALIGN_256 | ZERO);

	check((size_t)block % 256 == 0 && !block[99]);
	block = mallocx(10, 0);
	block[9] = 9;
	check(((char *)rallocx(block, 2000, 0))[9] == 9);
	check(xallocx(mallocx(33, 0), 40, 0, 0) >= 40);
	check(xallocx(mallocx(7, 0), 1 << 20, 0, 0) < 1 << 20);
	dallocx(mallocx(50000, 0), 0);
	sdallocx(mallocx(60000, 0), 60000, 0);
}

int main(void)
{
	if (mallocx)
		extended();
	return 0;
}
