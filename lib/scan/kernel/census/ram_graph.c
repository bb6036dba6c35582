// SPDX-License-Identifier: GPL-2.0
/* Numbers the objects of a batch, and marks them after each sweep of RAM. */
#include "ram_graph.h"

#include <stdlib.h>

#include "scan/holders.h"
#include "util/array.h"
#include "util/base.h"
#include "util/units.h"

/* The search for holders comes after the marker, and has an index of the same size. */
#define BYTES_PER_NODE                                                       \
	(sizeof(struct block) + sizeof(struct ram_node) + sizeof(uint32_t) + \
	 MARKER_BYTES_PER_BLOCK + HOLDERS_BYTES_PER_BLOCK)
#define USUAL_EDGES 6
/* This share of the budget is left for the dead ranges, the groups and the paths. */
#define SPARE_SHARE 4
#define MAX_SPARE_BYTES (64 * MIB)

static uint64_t usable_bytes(const struct ram_map *map)
{
	uint64_t budget = map->search->budget;

	return budget - MIN(budget / SPARE_SHARE, MAX_SPARE_BYTES);
}

uint64_t ram_graph_room(const struct ram_map *map)
{
	uint64_t room = usable_bytes(map) / (BYTES_PER_NODE + USUAL_EDGES * sizeof(uint32_t));

	room = MIN(room, NODE_FIRST_EDGE / USUAL_EDGES);
	/* The last slab of a batch is taken whole. */
	return room - MIN(room, MAX_SLAB_OBJECTS);
}

struct numbering {
	struct ram_graph *graph;
	struct address_range positions;
	/* For each family, this is the position of its next object. */
	uint64_t *next;
};

static uint32_t add_nodes(struct numbering *numbering, uint32_t family, uint64_t address,
			  uint64_t stride, size_t count)
{
	struct ram_graph *graph = numbering->graph;
	uint64_t position = numbering->next[family];
	size_t first = graph->count;

	numbering->next[family] += count;
	if (!range_holds(numbering->positions, position) || first + count > graph->capacity)
		return NO_NUMBER;
	for (size_t i = 0; i < count; i++)
		graph->blocks[first + i] =
			(struct block){ .address = address + i * stride, .size = stride };
	graph->count += count;
	return (uint32_t)first;
}

static void number_window(struct numbering *numbering, struct ram_page *pages, uint64_t address)
{
	const struct ram_map *map = numbering->graph->map;
	uint32_t number = NO_NUMBER;

	for (size_t i = 0; i < MAX_WINDOW_PAGES; i++) {
		const struct ram_shape *shape;

		if (pages[i].kind < KIND_SLAB) {
			number = NO_NUMBER;
			continue;
		}
		shape = &map->shapes[pages[i].shape];
		if (!pages[i].offset)
			number = add_nodes(numbering, shape->family, address + i * RAM_PAGE_SIZE,
					   shape->stride, shape->objects);
		pages[i].number = number;
	}
}

static void number_percpu_areas(struct numbering *numbering)
{
	struct ram_map *map = numbering->graph->map;
	const struct kernel_memory *kernel = &map->search->kernel;

	for (size_t i = 0; i < map->percpu.area_count; i++) {
		struct ram_percpu_area *area = &map->percpu.areas[i];

		area->node =
			add_nodes(numbering, FAMILY_OF_PERCPU, area->start + kernel->cpus->offset,
				  (area->end - area->start) * kernel->cpu_count, 1);
	}
}

/* The nodes are numbered in the order in which a sweep reads them. */
static int number_nodes(struct ram_graph *graph, struct address_range positions)
{
	struct ram_map *map = graph->map;
	struct numbering numbering = { graph, positions,
				       calloc(map->family_count, sizeof(uint64_t)) };

	if (!numbering.next)
		return -ENOMEM;
	for (size_t i = 0; i < map->family_count; i++)
		numbering.next[i] = map->families[i].position;
	for (size_t i = 0; i < map->page_count / MAX_WINDOW_PAGES; i++) {
		if (map->windows[i])
			number_window(&numbering, map->windows[i], map->base + i * WINDOW_BYTES);
	}
	number_percpu_areas(&numbering);
	for (struct ram_area *area = map->areas; area < map->areas + map->area_count; area++)
		area->node = add_nodes(&numbering, FAMILY_OF_AREAS, area->start, area->size, 1);
	free(numbering.next);
	return 0;
}

static uint64_t bytes_taken(const struct ram_graph *graph)
{
	return graph->capacity * BYTES_PER_NODE + graph->edge_capacity * sizeof(uint32_t);
}

int ram_graph_open(struct ram_graph *graph, struct address_range positions)
{
	uint64_t capacity = positions.end - positions.start + MAX_SLAB_OBJECTS;
	uint64_t usable = usable_bytes(graph->map);

	if (capacity * BYTES_PER_NODE >= usable)
		return -ENOSPC;
	graph->capacity = capacity;
	graph->edge_capacity = (usable - capacity * BYTES_PER_NODE) / sizeof(uint32_t);
	graph->edge_capacity = MIN(graph->edge_capacity, NODE_FIRST_EDGE);
	graph->map->search->budget -= bytes_taken(graph);
	graph->blocks = array_new_huge(capacity, sizeof(*graph->blocks));
	graph->nodes = array_new_huge(capacity, sizeof(*graph->nodes));
	graph->graph.nodes = array_new_huge(capacity + 1, sizeof(uint32_t));
	graph->graph.edges = array_new_huge(graph->edge_capacity + 1, sizeof(uint32_t));
	if (!graph->blocks || !graph->nodes || !graph->graph.nodes || !graph->graph.edges)
		return -ENOMEM;
	if (number_nodes(graph, positions))
		return -ENOMEM;
	graph->graph.count = graph->count;
	graph->marker = marker_new_on_graph(graph->blocks, &graph->graph);
	return graph->marker ? 0 : -ENOMEM;
}

void ram_graph_close(struct ram_graph *graph)
{
	graph->map->search->budget +=
		bytes_taken(graph) + graph->group_capacity * sizeof(*graph->groups);
	marker_free(graph->marker);
	free(graph->blocks);
	free(graph->nodes);
	free(graph->graph.nodes);
	free(graph->graph.edges);
	free(graph->groups);
	hashmap_clear(&graph->group_numbers, NULL);
}

static bool is_same_group(const struct ram_group *a, const struct ram_group *b)
{
	return a->shape == b->shape && a->symbols[0] == b->symbols[0] &&
	       a->symbols[1] == b->symbols[1];
}

uint32_t ram_graph_number_group(struct ram_graph *graph, const struct ram_group *group)
{
	uint64_t key;
	uintptr_t number;
	int err;

	if (graph->group_count && is_same_group(group, &graph->groups[graph->last_group]))
		return graph->last_group;
	key = hash_mix(hash_mix((uintptr_t)group->shape, (uintptr_t)group->symbols[0]),
		       (uintptr_t)group->symbols[1]);
	number = (uintptr_t)hashmap_get(&graph->group_numbers, key);
	if (!number) {
		number = graph->group_count + 1;
		err = SEARCH_RESERVE(graph->map->search, graph->groups, graph->group_capacity,
				     number);
		if (!err)
			err = hashmap_put(&graph->group_numbers, key, (void *)number);
		if (err) {
			graph->failure = err;
			return 0;
		}
		graph->groups[graph->group_count++] = *group;
	}
	graph->last_group = (uint32_t)number - 1;
	return graph->last_group;
}

/* A pass of a search that has no candidates does nothing but find what is dead. */
static int find_dead(struct ram_map *map)
{
	int err = kernel_search_pass(map->search);

	if (!err)
		err = ram_mappings_refresh(map);
	if (!err)
		err = ram_percpu_refresh(map);
	range_list_merge(&map->search->dead);
	return err;
}

/* A slot that the first pass has not sighted is free, and is no suspect. */
static void mark(struct ram_graph *graph)
{
	struct ram_node *nodes = graph->nodes;

	marker_propagate(graph->marker);
	for (size_t node = 0; marker_find_unreached(graph->marker, &node); node++) {
		if (nodes[node].sighted != graph->passes)
			ram_graph_hold(graph, (uint32_t)node, ROOT_CHANGE);
	}
	split_blocks_mark(graph);
	for (size_t i = 0; graph->suspects.objects && i < graph->count; i++)
		nodes[i].is_suspect = false;
	graph->suspects = (struct tally){ 0 };
	graph->suspects_point_to_module = false;
	for (size_t node = 0; marker_find_unreached(graph->marker, &node); node++) {
		nodes[node].is_suspect = true;
		nodes[node].checks = 0;
		tally_add(&graph->suspects, (struct tally){ (int64_t)graph->blocks[node].size, 1 });
		graph->suspects_point_to_module |= nodes[node].points_to_module;
	}
}

int ram_graph_pass(struct ram_graph *graph)
{
	int err = find_dead(graph->map);

	graph->passes++;
	if (!err)
		err = ram_graph_sweep(graph);
	if (!err)
		mark(graph);
	return err;
}

void ram_graph_finish(struct ram_graph *graph)
{
	marker_finish(graph->marker);
	marker_free(graph->marker);
	graph->marker = NULL;
}
