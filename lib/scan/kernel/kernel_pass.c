// SPDX-License-Identifier: GPL-2.0
/* One pass of a search: finds what is dead, marks from all the rest, and clears what it reaches. */
#include <stdlib.h>

#include "kernel_search.h"
#include "util/base.h"

static int exclude_between(struct kernel_search *search, uint64_t start, uint64_t end)
{
	return start && start < end ? search_exclude(search, start, end - start) : 0;
}

/*
 * Code, constants and unwind tables hold no pointers. The sweep reads descriptors beside their
 * pages.
 */
static int exclude_static(struct kernel_search *search)
{
	const struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	int err = exclude_between(search, layout->symbol.text, layout->symbol.text_end);

	if (!err)
		err = exclude_between(search, layout->symbol.rodata, layout->symbol.ro_after_init);
	if (!err)
		err = exclude_between(search, layout->symbol.ro_after_init_end,
				      layout->symbol.rodata_end);
	if (!err)
		err = exclude_between(search, layout->symbol.orc, layout->symbol.orc_end);
	for (size_t i = 0; i < kernel->kcore.ram_count && !err; i++) {
		const struct kcore_segment *ram = &kernel->kcore.ram[i];

		err = exclude_between(search, kernel_descriptor(kernel, ram->address),
				      kernel_descriptor(kernel, ram->address + ram->size));
	}
	return err;
}

/*
 * A list that was walked twice gives a block twice. Otherwise blocks overlap only by chance, and
 * then both are taken for reachable.
 */
void search_sort_blocks(struct kernel_search *search)
{
	struct block *blocks = search->blocks;
	size_t last = 0;

	if (!search->block_count)
		return;
	qsort(blocks, search->block_count, sizeof(*blocks), compare_addresses);
	for (size_t i = 1; i < search->block_count; i++) {
		uint64_t offset = blocks[i].address - blocks[last].address;

		if (offset >= blocks[last].size) {
			blocks[++last] = blocks[i];
		} else if (blocks[i].group != blocks[last].group) {
			blocks[last].size = MAX(blocks[last].size, offset + blocks[i].size);
			blocks[last].reachability = REACHABLE;
			search_clear(search, search_owner(search, &blocks[i]), CANDIDATE_REACHED);
		}
	}
	search->block_count = last + 1;
}

int search_start_marker(struct kernel_search *search)
{
	struct memory memory = search_memory(search);

	marker_free(search->marker);
	search->marker = marker_new(search->blocks, search->block_count, &memory, sizeof(uint64_t));
	return search->marker ? 0 : -ENOMEM;
}

/* To reach one block of a suspect is to reach them all. */
void search_clear_reached(struct kernel_search *search)
{
	for (bool again = true; again;) {
		again = false;
		marker_propagate(search->marker);
		for (size_t i = 0; i < search->block_count; i++) {
			if (search->blocks[i].reachability == REACHABLE)
				search_clear(search, search_owner(search, &search->blocks[i]),
					     CANDIDATE_REACHED);
		}
		for (size_t i = 0; i < search->block_count; i++) {
			const struct block *block = &search->blocks[i];

			if (block->reachability == REACHABLE ||
			    search_owner(search, block)->state == CANDIDATE_SUSPECT)
				continue;
			marker_add_bytes(search->marker, &block->address, sizeof(block->address));
			again |= block->reachability == REACHABLE;
		}
	}
}

static uint64_t checksum_range(struct kernel_search *search, uint64_t start, uint64_t size,
			       uint64_t checksum)
{
	struct memory memory = search_memory(search);
	struct extent extent;

	while (size && memory.find(memory.context, start, &extent)) {
		uint64_t length = MIN(size, extent.end - start);

		checksum = hash_bytes(extent.bytes + (start - extent.start), length, checksum);
		start += length;
		size -= length;
	}
	return checksum;
}

static uint64_t checksum_of(struct kernel_search *search, enum candidate_space space,
			    const struct candidate *suspect)
{
	const struct kernel_memory *kernel = &search->kernel;
	uint64_t checksum = 0;

	if (suspect->has_area) {
		uint64_t start, size = vmalloc_area_of(search, suspect, &start);

		checksum = checksum_range(search, start, size, 0);
	}
	if (space != IN_PERCPU)
		return checksum_range(search, candidate_start(search, suspect), suspect->size,
				      checksum) |
		       1;
	for (size_t i = 0; i < kernel->cpu_count; i++)
		checksum = checksum_range(search, suspect->address + kernel->cpus[i].offset,
					  suspect->size, checksum);
	return checksum | 1;
}

void search_compare_checksums(struct kernel_search *search, uint64_t max_size)
{
	for (enum candidate_space space = 0; space < CANDIDATE_SPACES; space++) {
		SUSPECT_FOREACH(suspect, &search->spaces[space]) {
			uint64_t before = suspect->checksum;
			uint64_t size = suspect->has_area ? UINT64_MAX : suspect->size;

			if (!suspect->sighted || size > max_size)
				continue;
			suspect->checksum = checksum_of(search, space, suspect);
			if (before && before != suspect->checksum)
				search_clear(search, suspect, CANDIDATE_CHANGED);
		}
	}
}

static void begin_pass(struct kernel_search *search)
{
	search->dead.count = search->suspected.count = 0;
	search->queued_count = search->block_count = 0;
	search->changed.count = 0;
	search->quiet_passes++;
	slub_caches_clear(&search->caches);
	search_flush(search);
	SUSPECT_FOREACH_IN_SEARCH(suspect, search)
		suspect->sighted = false;
}

static int mark(struct kernel_search *search)
{
	int err;

	range_list_merge(&search->dead);
	range_list_merge(&search->suspected);
	search_sort_blocks(search);
	err = search_start_marker(search) ?: ram_sweep(search);
	if (err)
		return err;
	search_clear_reached(search);
	search_compare_checksums(search, UINT64_MAX);
	search_clear_reached(search);
	marker_finish(search->marker);
	for (size_t i = 0; i < search->block_count; i++) {
		const struct block *block = &search->blocks[i];
		struct candidate *owner = search_owner(search, block);

		if (block->address == candidate_start(search, owner))
			owner->indirect = block->reachability == INDIRECTLY_LOST;
	}
	return 0;
}

int kernel_search_pass(struct kernel_search *search)
{
	static int (*const steps[])(struct kernel_search * search) = {
		exclude_static,	      kernel_stacks_exclude, dead_namespaces_exclude,
		slab_queues_read,     vmalloc_areas_confirm, percpu_areas_confirm,
		slab_objects_confirm, page_blocks_confirm,
	};
	int err = 0;

	begin_pass(search);
	for (size_t i = 0; i < ARRAY_SIZE(steps) && !err; i++)
		err = steps[i](search);
	SUSPECT_FOREACH_IN_SEARCH(suspect, search)
		suspect->sightings += suspect->sighted;
	if (!err && search->block_count)
		err = mark(search);
	search->passes++;
	return err ?: search->kernel.kcore.failure;
}
