/* SPDX-License-Identifier: GPL-2.0 */
/* The stacks of one finding as a tree, which starts where they allocate and branches where they
 * part. */
#pragma once

#include "findings.h"
#include "user_calls.h"
#include "util/hashmap.h"

struct call_node {
	struct user_call at;
	bool recurs; /* the call comes again further out, where it is left out */
	/* These are of the stacks that pass through it. */
	struct tally live;
	int64_t weight;
	size_t stacks;
	/* Nodes with no parting beyond them have the same value here if the same calls follow. */
	uint64_t rest;
	struct call_node *callers; /* the heaviest comes first */
	struct call_node *next; /* another caller of the same node */
};

struct call_tree {
	struct call_node root; /* it stands for the allocator, and has no call */
	struct hashmap nodes; /* by the hash of the calls that lead to each */
};

/* Release the tree even after a failure. */
int call_tree_make(struct call_tree *tree, const struct profile *profile,
		   const struct finding *finding, const struct owner_rules *rules);
void call_tree_release(struct call_tree *tree);

/* Returns the caller that all of a node's stacks have, or NULL if they end or part there. */
static inline const struct call_node *call_node_sole_caller(const struct call_node *node)
{
	return node->callers && node->callers->stacks == node->stacks ? node->callers : NULL;
}
