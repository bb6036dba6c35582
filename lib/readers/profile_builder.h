/* SPDX-License-Identifier: GPL-2.0 */
/* Adds up what a file says of each stack into a profile. */
#pragma once

#include "profile.h"
#include "util/hashmap.h"

/* A zeroed one is empty. */
struct profile_builder {
	struct hashmap by_stack;
	struct tally sum;
};

/*
 * Adds to a stack's totals. `comm` is interned, or NULL. Fails with -EOVERFLOW, or with -ENOMEM,
 * which a NULL stack gives too.
 */
int profile_builder_add(struct profile_builder *totals, const struct stack *stack, const char *comm,
			struct tally live, struct tally allocated);

/* Returns NULL if memory runs out. */
struct profile *profile_builder_profile(const struct profile_builder *totals,
					const struct origin *origin);

/* Leaves the builder empty. */
void profile_builder_clear(struct profile_builder *totals);
