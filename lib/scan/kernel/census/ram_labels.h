/* SPDX-License-Identifier: GPL-2.0 */
/* Names the groups of a graph by what their objects share. */
#pragma once

#include "ram_graph.h"
#include "sources/events/slabinfo.h"

/* The labels last from one batch to the next. The caller zeroes this, and reads the aliases. */
struct ram_labels {
	struct text_set texts;
	struct slab_aliases aliases;
};

/*
 * Gives each group of the graph a label, at the same index of an empty table. A label's `type_file`
 * is the module that it names. Groups with suspects are described more fully if `are_suspects` is
 * set, from a sample of those that is read now.
 */
int ram_labels_fill(struct ram_labels *labels, const struct ram_graph *graph, bool are_suspects,
		    struct block_groups *table);
void ram_labels_release(struct ram_labels *labels);

/* This is in charged_cgroup.c. Returns the cgroup that a slab object or a block is charged to, or
 * 0. */
uint64_t charged_cgroup_of(const struct ram_map *map, uint64_t address);
/* Writes a cgroup's path. Returns false if that cannot be read. */
bool charged_cgroup_path(struct kernel_memory *kernel, uint64_t cgroup, char *path, size_t size);
