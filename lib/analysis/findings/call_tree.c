// SPDX-License-Identifier: GPL-2.0
/*
 * A call counts only the first time that a stack has it, or a recursive parser would part at every
 * level. No function is lost by that.
 */
#include "call_tree.h"

#include <errno.h>

#include "util/array.h"
#include "util/base.h"

#define MAX_CALLS 256

struct path_step {
	struct user_call at;
	uint64_t line, rest;
	bool recurs;
};

static size_t read_path(const struct stack *stack, const struct owner_rules *rules,
			struct path_step *steps)
{
	struct user_calls walk;
	size_t count = 0;

	for (bool more = user_calls_start(&walk, stack, rules); more && count < MAX_CALLS;
	     more = user_calls_next(&walk)) {
		uint64_t line = call_hash_line(&walk.current.call);
		size_t earlier = 0;

		while (earlier < count && steps[earlier].line != line)
			earlier++;
		if (earlier < count)
			steps[earlier].recurs = true;
		else
			steps[count++] = (struct path_step){ walk.current, line };
	}
	for (size_t i = count; i--;)
		steps[i].rest = hash_mix(i + 1 < count ? steps[i + 1].rest : 0, steps[i].line);
	return count;
}

static void count_row(struct call_node *node, const struct profile *profile, const struct row *row)
{
	tally_add(&node->live, row->live);
	node->weight =
		(int64_t)((uint64_t)node->weight + (uint64_t)profile_net_weight(profile, row));
	node->stacks++;
}

static int add_row(struct call_tree *tree, const struct profile *profile,
		   const struct finding_row *part, const struct owner_rules *rules)
{
	const struct row *row = part->row;
	struct path_step steps[MAX_CALLS];
	size_t count = read_path(part->shown, rules, steps);
	struct call_node *callee = &tree->root;
	uint64_t path = 0;

	count_row(callee, profile, row);
	for (const struct path_step *step = steps; step < steps + count; step++) {
		struct call_node *node;

		path = hash_mix(path, step->line);
		node = hashmap_obtain(&tree->nodes, path, sizeof(*node));
		if (!node)
			return -ENOMEM;
		if (!node->stacks) {
			*node = (struct call_node){ step->at, .rest = step->rest,
						    .next = callee->callers };
			callee->callers = node;
		}
		node->recurs |= step->recurs;
		count_row(node, profile, row);
		callee = node;
	}
	return 0;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct call_node *a = *(const struct call_node *const *)left;
	const struct call_node *b = *(const struct call_node *const *)right;
	int order = COMPARE(b->weight, a->weight);

	return order ? order : call_compare_lines(&a->at.call, &b->at.call);
}

/* `room` holds as many pointers as the tree has nodes. */
static void sort_callers(struct call_node *node, void **room)
{
	size_t count = 0;

	for (struct call_node *caller = node->callers; caller; caller = caller->next)
		room[count++] = caller;
	ARRAY_SORT(room, count, heaviest_first);
	node->callers = NULL;
	while (count) {
		struct call_node *caller = room[--count];

		caller->next = node->callers;
		node->callers = caller;
	}
	for (struct call_node *caller = node->callers; caller; caller = caller->next)
		sort_callers(caller, room);
}

int call_tree_make(struct call_tree *tree, const struct profile *profile,
		   const struct finding *finding, const struct owner_rules *rules)
{
	void **room;

	*tree = (struct call_tree){ 0 };
	for (const struct finding_row *part = finding->rows; part; part = part->next) {
		if (add_row(tree, profile, part, rules))
			return -ENOMEM;
	}
	room = calloc(tree->nodes.count + 1, sizeof(*room));
	if (!room)
		return -ENOMEM;
	sort_callers(&tree->root, room);
	free(room);
	return 0;
}

void call_tree_release(struct call_tree *tree)
{
	hashmap_clear(&tree->nodes, free);
}
