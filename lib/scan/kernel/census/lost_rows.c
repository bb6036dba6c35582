// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the suspects that no pass has cleared their rows. A head is one that no other points to, or
 * else one of a cycle. The heads of a group and all that they lead to are one loss, which is
 * accused or let off as a whole.
 */
#include <stdlib.h>

#include "ram_rows.h"
#include "util/base.h"

struct ram_loss {
	/* This is the index of the node of the heads, among the paths. */
	uint32_t head;
	/* These two are only in the entry of that node. */
	struct tally all;
	bool points_to_module;
};

struct loss_tables {
	/* These go by the nodes of the paths, by the graph's groups, and by families. */
	struct ram_loss *losses;
	struct tally *heads, *small_losses;
	bool *points_to_module;
	/* This is the sum of the small losses. */
	int64_t small_bytes;
};

static bool leads_to_suspect(const struct ram_graph *graph, size_t node)
{
	struct edge_list edges = { 0 };

	block_graph_edges(&graph->graph, node, 0, &edges);
	for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
		if (*edge != node && graph->blocks[*edge].wants_holder)
			return true;
	}
	return false;
}

/* The areas come last, and each should head the cycle that it forms with its vm_struct. */
static void follow_heads(struct ram_paths *paths)
{
	struct ram_graph *graph = paths->graph;

	for (size_t i = 0; i < graph->count; i++) {
		if (graph->blocks[i].reachability == DIRECTLY_LOST)
			holders_add_block(paths->holders, &graph->blocks[i], LOST_HOLDER);
	}
	for (size_t i = graph->count; i-- && holders_search(paths->holders);) {
		if (!graph->blocks[i].wants_holder || !leads_to_suspect(graph, i))
			continue;
		graph->blocks[i].reachability = DIRECTLY_LOST;
		holders_add_block(paths->holders, &graph->blocks[i], LOST_HOLDER);
	}
}

static uint32_t group_of(const struct ram_paths *paths, size_t node)
{
	return paths->graph->blocks[paths->nodes[node].example].group;
}

static uint32_t family_of(const struct ram_paths *paths, size_t node)
{
	return ram_group_family(&paths->graph->groups[group_of(paths, node)]);
}

static bool is_head(const struct ram_paths *paths, size_t node)
{
	uint32_t parent = paths->nodes[node].parent;

	return parent != NO_HOLDER_NODE && paths->nodes[parent].parent == NO_HOLDER_NODE;
}

static void add_losses_up(const struct ram_paths *paths, struct loss_tables *tables)
{
	const struct ram_graph *graph = paths->graph;

	for (size_t i = 0; i < graph->count; i++) {
		const struct block *block = &graph->blocks[i];

		if (!graph->nodes[i].is_suspect)
			continue;
		tables->points_to_module[block->group] |= graph->nodes[i].points_to_module;
		if (block->reachability == DIRECTLY_LOST)
			tally_add(&tables->heads[block->group],
				  (struct tally){ (int64_t)block->size, 1 });
	}
	for (uint32_t i = 0; i < paths->count; i++) {
		const struct holder_node *node = &paths->nodes[i];
		struct ram_loss *loss;

		if (node->parent == NO_HOLDER_NODE)
			continue;
		tables->losses[i].head = is_head(paths, i) ? i : tables->losses[node->parent].head;
		loss = &tables->losses[tables->losses[i].head];
		tally_add(&loss->all, node->own);
		if (node->own.objects)
			loss->points_to_module |= tables->points_to_module[group_of(paths, i)];
	}
	for (size_t i = 0; i < paths->count; i++) {
		if (!is_head(paths, i) || loss_is_large(tables->losses[i].all))
			continue;
		tally_add(&tables->small_losses[family_of(paths, i)], tables->losses[i].all);
		tables->small_bytes += tables->losses[i].all.bytes;
	}
}

/* Objects of one type may each point to another function, and so make many small groups. */
static bool is_accused(const struct ram_paths *paths, const struct loss_tables *tables, size_t head)
{
	const struct ram_loss *loss = &tables->losses[head];

	return loss_is_large(loss->all) || loss->points_to_module ||
	       loss_is_large(tables->small_losses[family_of(paths, head)]) ||
	       tables->small_bytes >= MIN_LOST_BYTES;
}

static int add_path(struct ram_rows *rows, const struct ram_paths *paths,
		    const struct loss_tables *tables, size_t index)
{
	const struct holder_node *node = &paths->nodes[index];
	struct block_group steps[MAX_HOLDER_STEPS + 1];
	size_t length = ram_paths_spell(paths, node, steps);
	struct row *row;

	if (!is_accused(paths, tables, tables->losses[index].head)) {
		steps[length - 1].label = UNKNOWN_HOLDER;
		return ram_rows_add(rows, paths, node, steps, length, VERDICT_RETAINED) ? 0 :
											  -ENOMEM;
	}
	row = ram_rows_add(rows, paths, node, steps, length, VERDICT_UNREACHABLE);
	if (!row)
		return -ENOMEM;
	tally_add(&row->evidence.indirect, node->own);
	for (size_t i = 0; is_head(paths, index) && i < paths->groups.count; i++) {
		if (paths->groups.groups[i].label == node->group.label)
			tally_subtract(&row->evidence.indirect, tables->heads[i]);
	}
	return 0;
}

static int add_paths(struct ram_rows *rows, const struct ram_paths *paths)
{
	const struct ram_graph *graph = paths->graph;
	struct loss_tables tables = {
		.losses = calloc(paths->count + 1, sizeof(*tables.losses)),
		.heads = calloc(graph->group_count, sizeof(*tables.heads)),
		.small_losses = calloc(graph->map->family_count, sizeof(*tables.small_losses)),
		.points_to_module = calloc(graph->group_count, sizeof(*tables.points_to_module)),
	};
	int err = 0;

	if (tables.losses && tables.heads && tables.small_losses && tables.points_to_module)
		add_losses_up(paths, &tables);
	else
		err = -ENOMEM;
	for (size_t i = 0; i < paths->count && !err; i++) {
		if (paths->nodes[i].own.objects)
			err = add_path(rows, paths, &tables, i);
	}
	free(tables.losses);
	free(tables.heads);
	free(tables.small_losses);
	free(tables.points_to_module);
	return err;
}

int ram_rows_add_lost(struct ram_rows *rows, struct ram_graph *graph)
{
	struct ram_paths paths;
	int err;

	if (!graph->suspects.objects)
		return 0;
	err = ram_paths_open(&paths, rows, graph, true);
	if (!err) {
		follow_heads(&paths);
		err = holders_list_nodes(paths.holders, &paths.nodes, &paths.count);
	}
	if (!err)
		err = add_paths(rows, &paths);
	ram_paths_close(&paths);
	return err;
}
