// SPDX-License-Identifier: GPL-2.0
/* Lists the percpu allocator's chunks and areas, from its bitmaps. */
#include <stdlib.h>

#include "ram_map.h"
#include "util/array.h"
#include "util/base.h"

static int mark_chunk(struct ram_map *map, const struct ram_chunk *chunk, uint32_t number)
{
	const struct kernel_memory *kernel = &map->search->kernel;
	int err = 0;

	for (size_t i = 0; i < kernel->cpu_count && !err; i++)
		err = ram_map_mark_pages(map, chunk->start + kernel->cpus[i].offset,
					 chunk->end - chunk->start, KIND_PERCPU, number);
	return err;
}

static int add_area(struct ram_map *map, struct address_range bounds)
{
	struct ram_percpu *percpu = &map->percpu;
	struct ram_percpu_area area = { bounds.start, bounds.end, NO_NUMBER };
	struct ram_shape shape = {
		.objects = 1,
		.stride = (uint32_t)(bounds.end - bounds.start),
		.family = FAMILY_OF_PERCPU,
		.kind = KIND_PERCPU,
	};
	int err = ram_map_number_shape(map, shape, &area.shape);

	if (!err)
		err = SEARCH_RESERVE(map->search, percpu->areas, percpu->area_capacity,
				     percpu->area_count + 1);
	if (!err)
		percpu->areas[percpu->area_count++] = area;
	return err;
}

static int survey_chunk(void *context, const struct percpu_chunk *maps)
{
	struct ram_map *map = context;
	struct ram_percpu *percpu = &map->percpu;
	struct ram_chunk chunk = { maps->base, maps->base + maps->size };
	struct address_range area = { chunk.start, chunk.start };
	int err;

	if (maps->has_variables)
		return mark_chunk(map, &chunk, NO_NUMBER);
	err = SEARCH_RESERVE(map->search, percpu->chunks, percpu->chunk_capacity,
			     percpu->chunk_count + 1);
	if (!err)
		percpu->chunks[percpu->chunk_count++] = chunk;
	while (!err && percpu_chunk_next_area(maps, &area))
		err = add_area(map, area);
	return err;
}

static int list_units(struct ram_map *map)
{
	const struct kernel_memory *kernel = &map->search->kernel;
	struct ram_percpu *percpu = &map->percpu;
	int err = SEARCH_RESERVE(map->search, percpu->units, percpu->unit_capacity,
				 percpu->chunk_count * kernel->cpu_count);

	for (uint32_t i = 0; i < percpu->chunk_count && !err; i++) {
		const struct ram_chunk *chunk = &percpu->chunks[i];

		for (size_t cpu = 0; cpu < kernel->cpu_count; cpu++) {
			uint64_t offset = kernel->cpus[cpu].offset;

			percpu->units[percpu->unit_count++] =
				(struct ram_unit){ chunk->start + offset, chunk->end + offset,
						   offset };
		}
		err = mark_chunk(map, chunk, i);
	}
	ARRAY_SORT(percpu->units, percpu->unit_count, compare_addresses);
	return err;
}

int ram_percpu_survey(struct ram_map *map)
{
	struct ram_percpu *percpu = &map->percpu;
	int err = percpu_chunks_visit(map->search, survey_chunk, map);

	if (err)
		return err;
	/* A list that was walked twice gives a chunk twice, with its areas. */
	RANGES_DROP_OVERLAPS(percpu->chunks, percpu->chunk_count);
	RANGES_DROP_OVERLAPS(percpu->areas, percpu->area_count);
	if (percpu->area_count)
		percpu->pointers =
			(struct address_range){ percpu->areas->start,
						percpu->areas[percpu->area_count - 1].end };
	return list_units(map);
}

static int refresh_chunk(void *context, const struct percpu_chunk *maps)
{
	struct ram_percpu *percpu = context;
	struct ram_chunk *chunk = RANGE_FIND(percpu->chunks, percpu->chunk_count, maps->base);
	struct address_range now = { maps->base, maps->base };

	if (!chunk || chunk->start != maps->base)
		return 0;
	chunk->is_present = true;
	while (percpu_chunk_next_area(maps, &now)) {
		struct ram_percpu_area *area =
			RANGE_FIND(percpu->areas, percpu->area_count, now.start);

		if (area && area->start == now.start && area->end == now.end)
			area->is_present = true;
	}
	return 0;
}

int ram_percpu_refresh(struct ram_map *map)
{
	struct ram_percpu *percpu = &map->percpu;

	for (size_t i = 0; i < percpu->chunk_count; i++)
		percpu->chunks[i].is_present = false;
	for (size_t i = 0; i < percpu->area_count; i++)
		percpu->areas[i].is_present = false;
	return percpu_chunks_visit(map->search, refresh_chunk, percpu);
}

void ram_percpu_release(struct ram_percpu *percpu)
{
	free(percpu->chunks);
	free(percpu->areas);
	free(percpu->units);
}

uint32_t ram_percpu_node_of(const struct ram_percpu *percpu, uint64_t pointer)
{
	const struct ram_percpu_area *area = RANGE_FIND(percpu->areas, percpu->area_count, pointer);

	return area ? area->node : NO_NUMBER;
}

uint32_t ram_percpu_node_at(const struct ram_percpu *percpu, uint64_t address)
{
	const struct ram_unit *unit = RANGE_FIND(percpu->units, percpu->unit_count, address);

	return unit ? ram_percpu_node_of(percpu, address - unit->offset) : NO_NUMBER;
}
