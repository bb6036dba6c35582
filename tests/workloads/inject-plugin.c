// SPDX-License-Identifier: GPL-2.0
/* A library that is loaded after the attach. */
#include "site.h"

void *plugin_get(size_t size);
void plugin_put(void *block);

void *plugin_get(size_t size)
{
	return keep(malloc(size));
}

void plugin_put(void *block)
{
	free(block);
}
