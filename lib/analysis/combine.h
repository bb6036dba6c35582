/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Profiles made from other profiles, which may come from other hosts, runs, builds and tools.
 *
 * Both name the frames of their inputs, borrow their stacks and the strings of their origins, and
 * intern into `stacks`. The inputs may be freed afterwards. The result is not finished yet, and is
 * NULL if memory runs out.
 */
#pragma once

#include "profile.h"

/* Returns the sum of at least one profile. It has the traits that all of them have. */
struct profile *profile_merge(struct profile *const *profiles, size_t count,
			      struct stack_table *stacks);

/*
 * Returns `after` less `before`. A stack has one certain row, with the verdict of what has grown.
 */
struct profile *profile_difference(const struct profile *before, const struct profile *after,
				   struct stack_table *stacks);
