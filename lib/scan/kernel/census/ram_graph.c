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

	room = MIN(room, EDGE_INDEX / USUAL_EDGES);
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

/* The direct map lies below vmalloc's areas, so the nodes are in order of address. */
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

/* A pass of a search that has no candidates does nothing but find what is dead. */
static int find_dead(struct ram_map *map)
{
	int err = kernel_search_pass(map->search);

	if (!err)
		err = ram_mappings_refresh(map);
	if (!err)
		err = dead_namespaces_exclude(map);
	range_list_merge(&map->search->dead);
	return err;
}

/* A slot that the first pass has not sighted is free, and is no suspect. */
static void mark(struct ram_graph *graph)
{
	struct ram_node *nodes = graph->nodes;
	const bool is_first = graph->passes == 1;
	const size_t count = graph->count;

	for (size_t i = 0; i < count; i++) {
		if (!is_first && !nodes[i].is_suspect)
			continue;
		if (nodes[i].sighted != graph->passes && !nodes[i].root)
			nodes[i].root = ROOT_CHANGE;
		if (nodes[i].root)
			marker_add_block(graph->marker, i);
	}
	marker_finish(graph->marker);
	graph->suspects = (struct tally){ 0 };
	graph->suspects_point_to_module = false;
	for (size_t i = 0; i < count; i++) {
		if (!is_first && !nodes[i].is_suspect)
			continue;
		nodes[i].is_suspect = graph->blocks[i].reachability != REACHABLE;
		if (!nodes[i].is_suspect)
			continue;
		tally_add(&graph->suspects, (struct tally){ (int64_t)graph->blocks[i].size, 1 });
		graph->suspects_point_to_module |= nodes[i].points_to_module;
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
	marker_free(graph->marker);
	graph->marker = NULL;
}
