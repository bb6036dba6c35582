/*
 * Net growth in the kernel. A slab cache that only turns over frees objects that we never saw, so
 * its stacks seem to grow. /proc/slabinfo tells what the cache has really gained.
 */
#pragma once

#include "growth.h"

/* Returns the name of the cache that the objects of a stack are in, or NULL. */
typedef const char *cache_finder(const void *context, const struct stack *stack);

/* Corrects the verdicts and the rates of a profile that has its caches. */
int slab_turnover_judge(const struct growth *growth, struct profile *profile, cache_finder *find,
			const void *context);
