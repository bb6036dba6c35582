/* SPDX-License-Identifier: GPL-2.0 */
/* Gives the roots of several censuses names that do not change from one look or run to the next. */
#pragma once

#include "profile.h"
#include "util/hashmap.h"

/* Fill in the first two members. */
struct root_match {
	struct stack_table *stacks;
	/* These are the later and the earlier side of a difference. Both are NULL for a sum. */
	const struct profile *sides[2];
	/* This maps a root with no symbol, and the globals of its file, to the sides that have
	 * them. */
	struct hashmap presence;
};

/* Takes sides whose frames have been named. Release the match even after a failure. */
int root_match_prepare(struct root_match *match);
void root_match_release(struct root_match *match);

/* Returns a path of one of the censuses with its common root, or NULL if memory runs out. */
const struct stack *root_match_path(const struct root_match *match, const struct profile *census,
				    const struct stack *path);
