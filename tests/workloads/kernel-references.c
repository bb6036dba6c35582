// SPDX-License-Identifier: GPL-2.0
/* 100 objects each get two references and drop one. All that stay were taken by forgetful(). */
#include <stdlib.h>

#define OPAQUE __attribute__((noipa))

int *object_get(int *count);
void object_put(int *count);

OPAQUE int *object_get(int *count)
{
	++*count;
	return count;
}

OPAQUE void object_put(int *count)
{
	--*count;
}

static OPAQUE int forgetful(int *count)
{
	return *object_get(count);
}

static OPAQUE int careful(int *count)
{
	object_get(count);
	object_put(count);
	return *count;
}

int main(void)
{
	static int counts[100];

	for (int i = 0; i < 100; i++) {
		if (forgetful(&counts[i]) != careful(&counts[i]))
			return EXIT_FAILURE;
	}
	return 0;
}
