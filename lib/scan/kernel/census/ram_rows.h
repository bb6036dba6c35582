/* SPDX-License-Identifier: GPL-2.0 */
/* Turns the marked batches of the kernel's objects into the rows of a profile. */
#pragma once

#include "ram_labels.h"
#include "scan/holders.h"
#include "scan/kernel/kernel_globals.h"

/* This lasts from one batch to the next. The caller gives the first four, and zeroes the rest. */
struct ram_rows {
	const struct ram_census_options *options;
	struct profile *profile;
	const struct kernel_globals *globals, *module_globals;

	struct ram_labels labels;
	/* This has the index of each row plus one, by its stack and its verdicts. */
	struct hashmap row_numbers;
};

/* These are the paths that a search for holders has found in a graph. */
struct ram_paths {
	struct ram_graph *graph;
	struct block_groups groups;
	struct holders *holders;
	struct holder_node *nodes;
	size_t count;
};

/* These two end the graph's use for marking. They are in held_rows.c and lost_rows.c. */
int ram_rows_add_held(struct ram_rows *rows, struct ram_graph *graph);
int ram_rows_add_lost(struct ram_rows *rows, struct ram_graph *graph);

/* These are in ram_rows.c. */

void ram_rows_release(struct ram_rows *rows);
/* Starts a search among the suspects, or among the other objects. Close it even on failure. */
int ram_paths_open(struct ram_paths *paths, struct ram_rows *rows, struct ram_graph *graph,
		   bool are_suspects);
void ram_paths_close(struct ram_paths *paths);
/* Writes the steps from a node up to its root, and returns how many they are. */
size_t ram_paths_spell(const struct ram_paths *paths, const struct holder_node *node,
		       struct block_group *steps);
/* Adds a node's objects to the row of a path. That row is valid until the next is added. */
struct row *ram_rows_add(struct ram_rows *rows, const struct ram_paths *paths,
			 const struct holder_node *node, const struct block_group *steps,
			 size_t length, uint32_t verdicts);

static inline uint32_t ram_group_family(const struct ram_group *group)
{
	return group->shape ? group->shape->family : FAMILY_OF_AREAS;
}
