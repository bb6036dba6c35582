// SPDX-License-Identifier: GPL-2.0
/* Objects with the same root and the same groups on the way share a node of the tree. */
#include "holder_tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"

/* A long path keeps this many steps before the omission. */
#define KEPT_STEPS 4
/* From this many nodes on, a new path keeps only its root and its last step. */
#define MAX_NODES (1 << 16)
/* A root gets a member's name if three quarters of a sample of its blocks agree on it. */
#define AGREEING_SAMPLES 6

static const char omission[] = OMITTED_STEPS;

static bool is_step(const struct path_node *node, struct holder_step step)
{
	return node->step.stack == step.stack && node->step.label == step.label;
}

static bool is_same_node(const void *item, const void *key)
{
	const struct path_node *node = item, *wanted = key;

	return node->parent == wanted->parent && is_step(node, wanted->step);
}

/* A node with no parent is a root. Returns NULL if memory runs out. */
static struct path_node *intern_node(struct holder_tree *tree, struct path_node *parent,
				     struct holder_step step)
{
	struct path_node wanted = { parent, .step = step }, *node;
	uint64_t hash = hash_mix((uintptr_t)parent, (uintptr_t)step.stack ^ (uintptr_t)step.label);

	node = hashmap_find(&tree->nodes, hash, is_same_node, &wanted);
	if (node)
		return node;
	if (!tree->arena)
		tree->arena = arena_new();
	wanted.number = (uint32_t)tree->nodes.count;
	node = tree->arena ? arena_copy(tree->arena, &wanted, sizeof(wanted)) : NULL;
	if (!node || hashmap_add(&tree->nodes, hash, node))
		return NULL;
	node->root = parent ? parent->root : node;
	node->depth = parent ? parent->depth + 1 : 0;
	return node;
}

struct path_node *holder_tree_root(struct holder_tree *tree, const char *name)
{
	return intern_node(tree, NULL, (struct holder_step){ .label = name });
}

struct path_node *holder_tree_extend(struct holder_tree *tree, struct path_node *node,
				     struct holder_step step)
{
	bool crowded = tree->nodes.count >= MAX_NODES;
	struct path_node *parent = node;

	if (node->parent && is_step(node, step))
		return node;
	if (node->last_child && is_step(node->last_child, step))
		return node->last_child;
	for (struct path_node *up = node; tree->folds_cycles && up->parent; up = up->parent) {
		if (is_step(up, step))
			return node->last_child = up;
	}
	if (node->parent && node->parent->step.label == omission) {
		parent = node->parent;
	} else if (node->depth == MAX_HOLDER_STEPS || (crowded && node->parent)) {
		while (parent->parent && parent->depth > (crowded ? 0 : KEPT_STEPS))
			parent = parent->parent;
		parent = intern_node(tree, parent, (struct holder_step){ .label = omission });
	}
	node->last_child = parent ? intern_node(tree, parent, step) : NULL;
	return node->last_child;
}

void holder_tree_release(struct holder_tree *tree)
{
	hashmap_clear(&tree->nodes, NULL);
	arena_free(tree->arena);
}

int holder_tree_list(const struct holder_tree *tree, const struct block *blocks,
		     const struct block_groups *groups, struct holder_node **nodes, size_t *count)
{
	struct holder_node *list = calloc(tree->nodes.count + 1, sizeof(*list));
	const struct path_node *node;

	if (!list)
		return -ENOMEM;
	HASHMAP_FOREACH(node, &tree->nodes) {
		struct holder_node *listed = &list[node->number];

		listed->group = (struct block_group){ node->step.stack, node->step.label };
		listed->parent = node->parent ? node->parent->number : NO_HOLDER_NODE;
		listed->own = node->tally;
		if (node->example) {
			listed->group = groups->groups[node->example->group];
			listed->example = (uint32_t)(node->example - blocks);
		}
	}
	for (size_t i = tree->nodes.count; i--;) {
		list[i].all_bytes += list[i].own.bytes;
		if (list[i].parent != NO_HOLDER_NODE)
			list[list[i].parent].all_bytes += list[i].all_bytes;
	}
	*nodes = list;
	*count = tree->nodes.count;
	return 0;
}

static int compare_tallies(struct tally a, struct tally b)
{
	return COMPARE(a.bytes, b.bytes) ?: COMPARE(a.objects, b.objects);
}

/* Sorts by stack, then by root, and then with the commonest path first. */
static int compare_nodes(const void *left, const void *right)
{
	const struct path_node *a = *(struct path_node *const *)left;
	const struct path_node *b = *(struct path_node *const *)right;
	int order = COMPARE(a->step.stack->id, b->step.stack->id);

	if (!order)
		order = strcmp(a->root->step.label, b->root->step.label);
	if (!order)
		order = compare_tallies(b->tally, a->tally);
	return order ? order : COMPARE(a->depth, b->depth);
}

static const char *name_root(const struct holder_target *target, const struct path_node *node)
{
	size_t count = MIN((size_t)node->tally.objects, SAMPLES);
	const char *names[SAMPLES];

	if (!target->name_member || !node->origins[0])
		return node->root->step.label;
	for (size_t i = 0; i < count; i++) {
		size_t agreeing = 0;

		names[i] = node->origins[i] ?
				   target->name_member(target->context, node->origins[i]) :
				   NULL;
		for (size_t j = 0; j <= i; j++)
			agreeing += names[j] == names[i];
		if (names[i] && agreeing * SAMPLES >= count * AGREEING_SAMPLES)
			return names[i];
	}
	return node->root->step.label;
}

/* Takes the nodes of one stack from the start of `nodes`, and returns how many they are. */
static size_t choose_path(const struct holder_target *target, struct path_node *const *nodes,
			  size_t count, struct holder_path *path)
{
	const struct path_node *best = nodes[0];
	size_t next = 0;

	*path = (struct holder_path){ best->step.stack };
	while (next < count && nodes[next]->step.stack == path->stack) {
		const struct path_node *first = nodes[next];
		struct tally held = { 0 };

		for (; next < count && nodes[next]->step.stack == path->stack &&
		       nodes[next]->root == first->root;
		     next++)
			tally_add(&held, nodes[next]->tally);
		if (compare_tallies(held, path->held) > 0) {
			path->held = held;
			best = first;
		}
	}
	path->root = name_root(target, best);
	path->step_count = best->depth;
	for (uint64_t repeats = best->step.blocks; best->parent; best = best->parent) {
		path->steps[best->depth - 1] = best->step;
		path->steps[best->depth - 1].blocks = MAX(repeats, 1);
		repeats = best->parent_repeats;
	}
	return next;
}

int holder_tree_choose_paths(const struct holder_tree *tree, const struct holder_target *target,
			     struct holder_path **paths, size_t *count)
{
	struct path_node **nodes, *node;
	size_t node_count = 0, capacity = 0;
	int err = 0;

	nodes = calloc(tree->nodes.count + 1, sizeof(struct path_node *));
	if (!nodes)
		return -ENOMEM;
	HASHMAP_FOREACH(node, &tree->nodes) {
		if (node->step.stack)
			nodes[node_count++] = node;
	}
	qsort(nodes, node_count, sizeof(struct path_node *), compare_nodes);
	for (size_t i = 0; !err && i < node_count;) {
		struct holder_path *path = ARRAY_APPEND(*paths, *count, capacity);

		if (path)
			i += choose_path(target, &nodes[i], node_count - i, path);
		else
			err = -ENOMEM;
	}
	free(nodes);
	return err;
}
