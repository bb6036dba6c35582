// SPDX-License-Identifier: GPL-2.0
/*
 * Prints the nanoseconds that a malloc() and its free() take, twelve frames deep.
 *
 *   heap-loop PAIRS
 */
#include <time.h>

#include "site.h"

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static SITE void descend(int depth, long pairs)
{
	if (depth)
		descend(depth - 1, pairs);
	for (long i = 0; !depth && i < pairs; i++)
		free(keep(malloc(16 + (size_t)i % 256)));
	keep(NULL);
}

int main(int argc, char **argv)
{
	long pairs = argc > 1 ? atol(argv[1]) : 1000000;
	double start = now();

	descend(7, pairs);
	printf("%.2f ns a pair\n", (now() - start) / (double)pairs);
	return 0;
}
