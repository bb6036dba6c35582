// SPDX-License-Identifier: GPL-2.0
/* A library that loses a block. */
#include "site.h"
void vendor_start(void);

void vendor_start(void)
{
	keep(malloc(1 << 0));
}
