// SPDX-License-Identifier: GPL-2.0
/*
 * The finder of glibc's blocks. It first reads the arenas and the lists of cached chunks. Then it
 * sweeps the image once in order of address, and compares what it has found with glibc's totals.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "glibc_malloc.h"
#include "scan/finders/finders.h"

/* A sound image needs only a small part of these steps. */
#define MIN_STEPS (UINT64_C(1) << 22)
#define BYTES_PER_STEP 16
#define MAX_REPEATED_SWEEPS 4

static bool has_mapped_chunks(const struct glibc_malloc *glibc)
{
	return !glibc->parameters.is_found || glibc->parameters.mapped_count;
}

static bool lacks_main_heaps(const struct glibc_malloc *glibc)
{
	const struct malloc_arena *arena = &glibc->arenas[0];

	return !arena->is_contiguous && arena->found.bytes != arena->system_mem;
}

/* Tries each written page between two heaps, unless glibc's totals say that nothing is there. */
static void search_gap(struct glibc_malloc *glibc, uint64_t start, uint64_t limit)
{
	uint64_t page = roundup(start, MIN_PAGE);
	struct extent extent;

	while (page < limit && (has_mapped_chunks(glibc) || lacks_main_heaps(glibc)) &&
	       glibc->memory.find(glibc->memory.context, page, &extent) && extent.start < limit) {
		uint64_t end = 0;

		page = MAX(page, extent.start);
		if (has_mapped_chunks(glibc))
			end = glibc_add_if_mapped_chunk(glibc, page, limit);
		if (!end && lacks_main_heaps(glibc))
			end = glibc_walk_if_main_heap(glibc, page, limit);
		page = end ? roundup(end, MIN_PAGE) : page + MIN_PAGE;
	}
}

static void sweep(struct glibc_malloc *glibc)
{
	uint64_t done = 0;

	glibc->map->block_count = glibc->map->heaps.count = glibc->mappings.count = 0;
	glibc->map->totals = (struct heap_totals){ 0 };
	glibc->found = (struct sweep_tally){ 0 };
	for (size_t i = 0; i < glibc->arena_count; i++)
		glibc->arenas[i].found = (struct arena_tally){ 0 };
	for (size_t i = 0; i < glibc->heap_count; i++) {
		search_gap(glibc, done, glibc->heaps[i].start);
		glibc_walk_heap(glibc, &glibc->heaps[i]);
		done = glibc->heaps[i].kept_end;
	}
	search_gap(glibc, done, -MIN_PAGE);
}

static void check_arena(struct heap_map *map, const struct malloc_arena *arena)
{
	uint64_t free_bytes = arena->found.free_bytes + arena->fastbin_bytes;

	if (arena->found.bytes != arena->system_mem)
		heap_map_doubt(map,
			       "an arena of glibc counts %" PRIu64 " bytes, but %" PRIu64
			       " were found",
			       arena->system_mem, arena->found.bytes);
	if (arena->top && !arena->found.has_top)
		heap_map_doubt(map, "the chunks of an arena of glibc do not lead to its top");
	if (arena->bin_balance + arena->found.link_balance)
		heap_map_doubt(map, "the bins of an arena of glibc disagree with its free chunks");
	map->totals.allocated += arena->found.bytes - MIN(free_bytes, arena->found.bytes);
}

static void check_mapped_chunks(const struct glibc_malloc *glibc)
{
	const struct malloc_parameters *parameters = &glibc->parameters;
	uint64_t bytes = glibc->found.mapped_bytes;

	/* 2.43, the first release with no fastbins, counts 16 bytes too many at a mremap(). */
	if (!glibc->arenas[0].has_fastbins && glibc->mappings.count == parameters->mapped_count)
		bytes = MAX(bytes, parameters->mapped_bytes);
	if (glibc->mappings.count != parameters->mapped_count || bytes != parameters->mapped_bytes)
		heap_map_doubt(glibc->map,
			       "glibc counts %" PRIu64 " bytes in %" PRIu64
			       " mmapped chunks, but %" PRIu64 " in %zu were found",
			       parameters->mapped_bytes, parameters->mapped_count, bytes,
			       glibc->mappings.count);
	glibc->map->totals.allocated += bytes;
}

static void check_totals(const struct glibc_malloc *glibc)
{
	for (size_t i = 0; i < glibc->arena_count; i++)
		check_arena(glibc->map, &glibc->arenas[i]);
	check_mapped_chunks(glibc);
	if (glibc->found.cached_count != glibc->cached.count)
		heap_map_doubt(glibc->map, "a tcache or a fastbin of glibc lists what is no chunk");
	if (!glibc->steps_left)
		heap_map_doubt(glibc->map, "too much of the memory only looks like glibc's heap");
}

static void find_blocks(struct glibc_malloc *glibc)
{
	uint64_t cached_before;

	glibc->map->allocator = "glibc";
	glibc_list_heaps(glibc);
	glibc_cache_fastbins(glibc);
	glibc_cache_tcaches(glibc);
	cached_before = glibc->cached.count;
	glibc->seeks_orphans = true;
	sweep(glibc);
	glibc->seeks_orphans = false;
	/* Orphaned tcaches and false mappings are rare, and are known only after a sweep. */
	if (glibc->cached.count != cached_before)
		sweep(glibc);
	/* A false mapping may have covered another. */
	for (int i = 0; i < MAX_REPEATED_SWEEPS && glibc_find_false_mappings(glibc); i++)
		sweep(glibc);
	check_totals(glibc);
	range_list_merge(&glibc->map->heaps);
	range_list_merge(&glibc->map->records);
}

int glibc_find_blocks(void *context UNUSED, struct memory_image *image, struct heap_map *map)
{
	struct glibc_malloc glibc = {
		.image = image,
		.memory = memory_image_memory(image),
		.map = map,
		.steps_left = MIN_STEPS + memory_image_size(image) / BYTES_PER_STEP,
	};

	glibc_read_arenas(&glibc);
	if (glibc.arena_count)
		find_blocks(&glibc);
	chunk_set_release(&glibc.cached);
	range_list_release(&glibc.mappings);
	range_list_release(&glibc.false_mappings);
	free(glibc.heaps);
	free(glibc.arenas);
	return glibc.failure;
}
