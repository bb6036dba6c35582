/* Adds up what a file says of each stack into a profile. */
#pragma once

#include "profile.h"
#include "util/hashmap.h"

/* A zeroed one is empty. */
struct sums {
	struct table by_stack;
	struct tally sum;
};

/* Equal stacks add. `comm` is interned, or NULL. Fails with -EOVERFLOW; for no stack, -ENOMEM. */
int sums_add(struct sums *sums, const struct stack *stack, const char *comm, struct tally live,
	     struct tally allocated);

/* NULL if memory runs out. */
struct profile *sums_profile(const struct sums *sums, const struct origin *origin);

/* Leaves it empty. */
void sums_clear(struct sums *sums);
