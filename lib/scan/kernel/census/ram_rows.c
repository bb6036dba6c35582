// SPDX-License-Identifier: GPL-2.0
/* Keeps what the rows of held and of lost objects share: a search for paths, and a row for each. */
#include "ram_rows.h"

#include <ctype.h>
#include <stdlib.h>

#include "util/base.h"

#define MAX_TEXT_SAMPLE 48
#define MIN_TEXT_SAMPLE 8

void ram_rows_release(struct ram_rows *rows)
{
	ram_labels_release(&rows->labels);
	hashmap_clear(&rows->row_numbers, NULL);
}

/* The graph has every node's pointers, so the search reads no memory. */
int ram_paths_open(struct ram_paths *paths, struct ram_rows *rows, struct ram_graph *graph,
		   bool are_suspects)
{
	struct holder_target target = {
		.groups = &paths->groups,
		.graph = &graph->graph,
		.wants_lost_blocks = are_suspects,
		.folds_cycles = true,
	};
	int err;

	*paths = (struct ram_paths){ graph };
	err = ram_labels_fill(&rows->labels, graph, are_suspects, &paths->groups);
	if (err)
		return err;
	for (size_t i = 0; i < graph->count; i++) {
		if (!graph->nodes[i].sighted)
			graph->blocks[i].reachability = are_suspects ? REACHABLE : DIRECTLY_LOST;
	}
	paths->holders = holders_new(graph->blocks, graph->count, &target);
	return paths->holders ? 0 : -ENOMEM;
}

void ram_paths_close(struct ram_paths *paths)
{
	holders_free(paths->holders);
	block_groups_release(&paths->groups);
	free(paths->nodes);
}

size_t ram_paths_spell(const struct ram_paths *paths, const struct holder_node *node,
		       struct block_group *steps)
{
	for (size_t length = 0;; node = &paths->nodes[node->parent]) {
		steps[length++] = node->group;
		if (node->parent == NO_HOLDER_NODE)
			return length;
	}
}

static int add_text_sample(struct ram_rows *rows, const struct ram_graph *graph, struct row *row,
			   const struct block *block)
{
	char text[MAX_TEXT_SAMPLE] = "";
	size_t length = 0, size = MIN((size_t)block->size, sizeof(text));

	kcore_read(&graph->map->search->kernel.kcore, block->address, text, size);
	while (length < size && isascii(text[length]) && isprint(text[length]))
		length++;
	if (length < MIN_TEXT_SAMPLE)
		return 0;
	row->text_sample = stack_table_string(rows->options->stacks, text, length);
	return row->text_sample ? 0 : -ENOMEM;
}

/* Lost objects of several types may be in one group, so some more of those are tried, far apart. */
static int find_text_sample(struct ram_rows *rows, const struct ram_graph *graph, struct row *row,
			    uint32_t example)
{
	const struct block *model = &graph->blocks[example];
	size_t end = model->reachability == DIRECTLY_LOST ? graph->count : example + 1, members = 0;
	int err = 0;

	for (const struct block *block = model;
	     block < graph->blocks + end && !row->text_sample && !err; block++) {
		if (block->group != model->group || block->reachability != model->reachability)
			continue;
		members++;
		if (!(members & (members - 1)))
			err = add_text_sample(rows, graph, row, block);
	}
	return err;
}

static const struct stack *stack_of(struct stack_table *stacks, const struct ram_map *map,
				    uint32_t family, const struct block_group *steps, size_t length)
{
	static const enum space_kind spaces[FIRST_CACHE_FAMILY] = {
		[FAMILY_OF_PAGES] = SPACE_PAGES,
		[FAMILY_OF_AREAS] = SPACE_VMALLOC,
		[FAMILY_OF_PERCPU] = SPACE_PERCPU,
	};
	struct frame *frames[MAX_HOLDER_STEPS + 1];
	struct stack model = { .frames = frames, .space = SPACE_SLAB };

	if (family < FIRST_CACHE_FAMILY)
		model.space = spaces[family];
	else
		model.cache = map->families[family].name;
	for (; model.depth < length; model.depth++) {
		struct line line = { .function = steps[model.depth].label };
		struct frame_text text = { .module = steps[model.depth].type_file,
					   .lines = &line,
					   .line_count = 1 };

		frames[model.depth] = stack_table_import(stacks, &text);
		if (!frames[model.depth])
			return NULL;
	}
	return stack_table_intern(stacks, &model);
}

static struct row *row_of(struct ram_rows *rows, const struct stack *stack, uint32_t verdicts)
{
	struct profile *profile = rows->profile;
	uint64_t key = hash_mix(stack->id, verdicts);
	uintptr_t number = (uintptr_t)hashmap_get(&rows->row_numbers, key);
	struct row *row;

	if (number)
		return &profile->rows[number - 1];
	row = profile_add_row(profile, stack);
	if (!row || hashmap_put(&rows->row_numbers, key, (void *)profile->row_count))
		return NULL;
	row->verdicts = verdicts;
	/* One look cannot tell whether anything grows. */
	row->evidence.too_short = verdicts == VERDICT_RETAINED;
	return row;
}

struct row *ram_rows_add(struct ram_rows *rows, const struct ram_paths *paths,
			 const struct holder_node *node, const struct block_group *steps,
			 size_t length, uint32_t verdicts)
{
	const struct ram_graph *graph = paths->graph;
	const struct block *example = &graph->blocks[node->example];
	uint32_t family = ram_group_family(&graph->groups[example->group]);
	const struct stack *stack =
		stack_of(rows->options->stacks, graph->map, family, steps, length);
	struct row *row = stack ? row_of(rows, stack, verdicts) : NULL;

	if (!row)
		return NULL;
	tally_add(&row->live, node->own);
	if (rows->options->shows_text && find_text_sample(rows, graph, row, node->example))
		return NULL;
	return row;
}
