/* SPDX-License-Identifier: GPL-2.0 */
/* The tree of paths that a search for holders builds, and what is made of it afterwards. */
#pragma once

#include "holders.h"

/* A node has the origins of this many of its blocks. */
#define SAMPLES 8

struct path_node {
	struct path_node *parent, *root, *last_child;
	struct holder_step step; /* A root has its name as the label. */
	/* Nodes are numbered as they are made. */
	uint32_t number, depth;
	/* At most this many of the parent's objects lie on the way to one of the node's. */
	uint32_t parent_repeats;
	struct tally tally;
	/* This is the first block that was found on this path; or NULL. */
	const struct block *example;
	/* This is a uniform sample of the origins of its blocks. */
	uint64_t origins[SAMPLES];
};

/* A zeroed tree is empty. */
struct holder_tree {
	struct arena *arena;
	struct hashmap nodes;
	bool folds_cycles;
};

/* These two return NULL if memory runs out. */
struct path_node *holder_tree_root(struct holder_tree *tree, const char *name);
/* Returns the path of `node` with one more step. */
struct path_node *holder_tree_extend(struct holder_tree *tree, struct path_node *node,
				     struct holder_step step);
void holder_tree_release(struct holder_tree *tree);

/* These do the work of holders_list_nodes() and holders_finish(). */
int holder_tree_list(const struct holder_tree *tree, const struct block *blocks,
		     const struct block_groups *groups, struct holder_node **nodes, size_t *count);
int holder_tree_choose_paths(const struct holder_tree *tree, const struct holder_target *target,
			     struct holder_path **paths, size_t *count);
