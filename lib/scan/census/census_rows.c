// SPDX-License-Identifier: GPL-2.0
/* Turns paths of holders into rows. A row's stack has a frame for each label, and last its root. */
#include <stdlib.h>
#include <string.h>

#include "census_internal.h"
#include "scan/finders/block_labels.h"
#include "util/base.h"
#include "util/str.h"

/* A path whose blocks and all below them have less than this share has its middle left out. */
#define NOTABLE_SHARE 4096
#define MAX_TEXT_SAMPLE 48
#define MIN_TEXT_SAMPLE 8

static struct frame *frame_of(struct stack_table *stacks, const struct block_group *step)
{
	struct line line = { .function = step->label };
	struct frame_text text = { .module = step->type_file, .lines = &line, .line_count = 1 };

	return stack_table_import(stacks, &text);
}

struct row *census_row(struct census_work *work, const struct block_group *path, size_t length,
		       uint32_t verdicts)
{
	struct frame *frames[MAX_HOLDER_STEPS + 1];
	struct stack model = { .frames = frames, .space = SPACE_HEAP };
	struct profile *profile = work->profile;
	const struct stack *stack;
	uint64_t key;
	uintptr_t number;
	struct row *row;

	for (; model.depth < length; model.depth++) {
		frames[model.depth] = frame_of(work->options->stacks, &path[model.depth]);
		if (!frames[model.depth])
			return NULL;
	}
	stack = stack_table_intern(work->options->stacks, &model);
	if (!stack)
		return NULL;
	key = hash_mix(stack->id, verdicts);
	number = (uintptr_t)hashmap_get(&work->row_numbers, key);
	if (number)
		return &profile->rows[number - 1];
	row = profile_add_row(profile, stack);
	if (!row || hashmap_put(&work->row_numbers, key, (void *)profile->row_count))
		return NULL;
	row->verdicts = verdicts;
	/* One look cannot tell whether anything grows. */
	row->evidence.too_short = verdicts == VERDICT_RETAINED;
	return row;
}

static int add_text_sample(struct census_work *work, struct row *row, const struct block *block)
{
	char text[MAX_TEXT_SAMPLE + 1];

	block_labels_read_text(&work->heap.image, block, text, sizeof(text));
	if (strlen(text) < MIN_TEXT_SAMPLE)
		return 0;
	row->text_sample = stack_table_string(work->options->stacks, text, strlen(text));
	return row->text_sample ? 0 : -ENOMEM;
}

/* Writes the steps from a node up to its root, and returns how many they are. */
static size_t spell_path(const struct holder_node *nodes, const struct holder_node *node,
			 bool is_notable, struct block_group *path)
{
	/* The heads of lost blocks tell those apart, as roots do for the others. */
	size_t length = 0, kept = 1;

	for (;; node = &nodes[node->parent]) {
		path[length++] = node->group;
		if (node->parent == NO_HOLDER_NODE)
			break;
	}
	kept += str_equal(node->group.label, LOST_HOLDER);
	if (is_notable || length <= kept + 1)
		return length;
	path[1] = (struct block_group){ .label = OMITTED_STEPS };
	memmove(path + 2, path + length - kept, kept * sizeof(*path));
	return kept + 2;
}

int census_add_paths(struct census_work *work, struct holders *holders, struct heap_map *map,
		     uint32_t verdicts)
{
	struct holder_node *nodes;
	int64_t total = 0;
	size_t count;
	int err = holders_list_nodes(holders, &nodes, &count);

	for (size_t i = 0; !err && i < count; i++)
		total += nodes[i].own.bytes;
	for (const struct holder_node *node = nodes; !err && node < nodes + count; node++) {
		struct block_group path[MAX_HOLDER_STEPS + 1];
		size_t length;
		struct row *row;

		if (!node->own.objects)
			continue;
		length = spell_path(nodes, node, node->all_bytes >= total / NOTABLE_SHARE, path);
		row = census_row(work, path, length, verdicts);
		if (!row)
			err = -ENOMEM;
		else if (work->options->shows_text && !row->text_sample)
			err = add_text_sample(work, row, &map->blocks[node->example]);
		if (row)
			tally_add(&row->live, node->own);
	}
	free(nodes);
	return err;
}

int census_add_groups(struct census_work *work, const struct block_groups *groups,
		      const struct tally *tallies, const char *root, uint32_t verdicts)
{
	for (size_t i = 0; i < groups->count; i++) {
		struct block_group path[] = { groups->groups[i], { .label = root } };
		struct row *row;

		if (!tallies[i].objects)
			continue;
		row = census_row(work, path, ARRAY_SIZE(path), verdicts);
		if (!row)
			return -ENOMEM;
		tally_add(&row->live, tallies[i]);
	}
	return 0;
}

void census_drop_rows(struct census_work *work, size_t first)
{
	struct profile *profile = work->profile;

	while (profile->row_count > first) {
		const struct row *row = &profile->rows[--profile->row_count];

		hashmap_take(&work->row_numbers, hash_mix(row->stack->id, row->verdicts));
	}
}
