/* A library that loses a block. */
#include "site.h"

void vendor_start(void);

void vendor_start(void)
{
	keep(malloc(1 << 0));
}
