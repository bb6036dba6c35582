// SPDX-License-Identifier: GPL-2.0
/*
 * Each block that nothing points to claims all that it leads to. What is left lies in or below
 * cycles: there any block claims, and yields to a later one that leads to it.
 */
#include "lost_structures.h"

#include <errno.h>
#include <stdlib.h>

#include "util/array.h"

#define UNCLAIMED UINT32_MAX

struct structure_search {
	const struct heap_map *map;
	const struct block_graph *graph;
	uint32_t *heads; /* for each block; a head that has yielded has another in turn */
	uint32_t *pending;
};

/* What the heads of one group hold of another group. */
struct share {
	uint32_t part, head;
	struct tally held;
};

static void claim(struct structure_search *search, uint32_t head)
{
	uint32_t *heads = search->heads;
	struct edge_list edges;
	size_t count = 0;

	search->pending[count++] = heads[head] = head;
	while (count) {
		if (!block_graph_edges(search->graph, search->pending[--count], 0, &edges))
			continue;
		for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
			uint32_t block = *edge & EDGE_INDEX;

			if (*edge & EDGE_FROM_SLACK ||
			    search->map->blocks[block].reachability != INDIRECTLY_LOST)
				continue;
			if (heads[block] == UNCLAIMED)
				search->pending[count++] = block;
			if (heads[block] == UNCLAIMED || heads[block] == block)
				heads[block] = head;
		}
	}
}

static void claim_from(struct structure_search *search, enum reachability reachability)
{
	for (uint32_t i = 0; i < search->map->block_count; i++) {
		if (search->map->blocks[i].reachability == reachability &&
		    search->heads[i] == UNCLAIMED)
			claim(search, i);
	}
}

/* Each look halves the way, since every block of a list may have yielded to the next. */
static uint32_t head_of(uint32_t *heads, uint32_t block)
{
	while (heads[block] != block)
		block = heads[block] = heads[heads[block]];
	return block;
}

static int add_up(struct structure_search *search, struct hashmap *shares)
{
	const struct block *blocks = search->map->blocks;

	for (uint32_t i = 0; i < search->map->block_count; i++) {
		const struct block *head;
		struct share *share;

		if (blocks[i].reachability != INDIRECTLY_LOST)
			continue;
		head = &blocks[head_of(search->heads, i)];
		if (!heap_map_stack(search->map, &blocks[i]) || !heap_map_stack(search->map, head))
			continue;
		share = hashmap_obtain(shares, (uint64_t)blocks[i].group << 32 | head->group,
				       sizeof(*share));
		if (!share)
			return -ENOMEM;
		share->part = blocks[i].group;
		share->head = head->group;
		tally_add(&share->held, (struct tally){ (int64_t)blocks[i].size, 1 });
	}
	return 0;
}

static int append_largest(const struct block_groups *groups, const struct hashmap *shares,
			  struct holder_path **paths, size_t *count)
{
	struct share *largest = calloc(groups->count + 1, sizeof(*largest));
	size_t capacity = *count;
	const struct share *share;
	int err = 0;

	if (!largest)
		return -ENOMEM;
	HASHMAP_FOREACH(share, shares) {
		if (tally_compare(share->held, largest[share->part].held) > 0)
			largest[share->part] = *share;
	}
	for (share = largest; !err && share < largest + groups->count; share++) {
		struct holder_path path = { groups->groups[share->part].stack,
					    NULL,
					    share->held,
					    { { groups->groups[share->head].stack, 1 } },
					    .step_count = 1,
					    .is_of_lost_blocks = true };

		if (!tally_empty(share->held))
			err = ARRAY_PUSH(*paths, *count, capacity, path);
	}
	free(largest);
	return err;
}

static bool has_parts(const struct heap_map *map)
{
	for (size_t i = 0; i < map->block_count; i++) {
		if (map->blocks[i].reachability == INDIRECTLY_LOST)
			return true;
	}
	return false;
}

int lost_structures_find(const struct heap_map *map, const struct block_graph *graph,
			 struct holder_path **paths, size_t *count)
{
	struct structure_search search = { map, graph };
	struct hashmap shares = { 0 };
	int err;

	if (!has_parts(map))
		return 0;
	search.heads = reallocarray(NULL, map->block_count, 2 * sizeof(*search.heads));
	if (!search.heads)
		return -ENOMEM;
	search.pending = search.heads + map->block_count;
	for (size_t i = 0; i < map->block_count; i++)
		search.heads[i] = UNCLAIMED;
	claim_from(&search, DIRECTLY_LOST);
	claim_from(&search, INDIRECTLY_LOST);
	err = add_up(&search, &shares);
	if (!err)
		err = append_largest(&map->groups, &shares, paths, count);
	hashmap_clear(&shares, free);
	free(search.heads);
	return err;
}
