// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the percpu allocator's bitmaps. They tell which parts of a chunk are free, and so dead, and
 * how large a suspect is. A suspect has a block on each CPU, and is also held by its __percpu
 * pointer, which is an offset and no address.
 */
#include "kernel_search.h"
#include "util/base.h"

#define BYTES_PER_BIT 4
#define TRACE_BUFFERS 4

struct chunk_walk {
	struct kernel_search *search;
	percpu_chunk_visitor *visit;
	void *context;
};

static size_t bits_of(const struct percpu_chunk *chunk)
{
	return chunk->size / BYTES_PER_BIT;
}

static bool bit_at(const uint64_t *map, size_t bit)
{
	return map[bit / 64] >> bit % 64 & 1;
}

/* Returns the first bit from `bit` on that has this value, or the end. */
static size_t next_bit(const struct percpu_chunk *chunk, const uint64_t *map, size_t bit,
		       bool value)
{
	while (bit < bits_of(chunk)) {
		uint64_t word = (value ? map[bit / 64] : ~map[bit / 64]) >> bit % 64;

		if (word)
			return MIN(bit + (size_t)__builtin_ctzll(word), bits_of(chunk));
		bit += 64 - bit % 64;
	}
	return bits_of(chunk);
}

/* Returns the size of the area that starts at a pointer into the chunk, or 0 if none does. */
static uint64_t area_size(const struct percpu_chunk *chunk, uint64_t pointer)
{
	size_t bit = (pointer - chunk->base) / BYTES_PER_BIT;

	if (bit >= bits_of(chunk) || !bit_at(chunk->allocated, bit) || !bit_at(chunk->bounds, bit))
		return 0;
	return (next_bit(chunk, chunk->bounds, bit + 1, true) - bit) * BYTES_PER_BIT;
}

bool percpu_chunk_next_area(const struct percpu_chunk *chunk, struct address_range *area)
{
	size_t bit = (area->end - chunk->base) / BYTES_PER_BIT;

	bit = next_bit(chunk, chunk->allocated, bit, true);
	if (bit == bits_of(chunk))
		return false;
	area->start = chunk->base + bit * BYTES_PER_BIT;
	area->end = chunk->base + next_bit(chunk, chunk->bounds, bit + 1, true) * BYTES_PER_BIT;
	return true;
}

static int exclude_everywhere(struct kernel_search *search, uint64_t pointer, uint64_t size)
{
	int err = 0;

	for (size_t i = 0; i < search->kernel.cpu_count && !err; i++)
		err = search_exclude(search, pointer + search->kernel.cpus[i].offset, size);
	return err;
}

/* perf builds each event in one of its buffers, which keep the addresses that we traced last. */
static int exclude_dead_areas(struct kernel_search *search, const struct percpu_chunk *chunk)
{
	struct kernel_memory *kernel = &search->kernel;
	uint64_t buffers = kernel->layout->symbol.trace_buffers;
	int err = 0;

	for (size_t start, end = 0; end < bits_of(chunk) && !err;) {
		start = next_bit(chunk, chunk->allocated, end, false);
		end = next_bit(chunk, chunk->allocated, start, true);
		err = exclude_everywhere(search, chunk->base + start * BYTES_PER_BIT,
					 (end - start) * BYTES_PER_BIT);
	}
	for (size_t i = 0; buffers && i < TRACE_BUFFERS && !err; i++) {
		uint64_t buffer = kcore_word(&kernel->kcore, buffers + i * sizeof(buffer));

		err = exclude_everywhere(search, buffer, area_size(chunk, buffer));
	}
	return err;
}

static int add_suspect(struct kernel_search *search, const struct percpu_chunk *chunk,
		       struct candidate *suspect)
{
	uint64_t size = area_size(chunk, suspect->address);
	int err;

	if (!size) {
		suspect->state = CANDIDATE_FREED;
		return 0;
	}
	suspect->sighted = true;
	suspect->size = size;
	err = search_add_handle(search, suspect, suspect->address, size);
	for (size_t i = 0; i < search->kernel.cpu_count && !err; i++)
		err = search_add_block(search, suspect,
				       suspect->address + search->kernel.cpus[i].offset, size);
	return err;
}

static int confirm_chunk(void *context, const struct percpu_chunk *chunk)
{
	struct kernel_search *search = context;
	struct kernel_memory *kernel = &search->kernel;
	const struct candidate_list *list = &search->spaces[IN_PERCPU];
	/* The first two chunks share a page, and each has its neighbour's part as allocated. */
	uint64_t start = chunk->base + KERNEL_MEMBER(kernel, chunk->address, chunk.start_gap);
	uint64_t size = chunk->size - KERNEL_MEMBER(kernel, chunk->address, chunk.end_gap);
	int err = exclude_dead_areas(search, chunk);

	for (struct candidate *suspect = candidate_from(list, start);
	     !err && suspect < list->items + list->count && suspect->address - chunk->base < size;
	     suspect++) {
		if (suspect->state == CANDIDATE_SUSPECT && !suspect->sighted)
			err = add_suspect(search, chunk, suspect);
	}
	return err;
}

static int read_chunk(void *context, uint64_t address)
{
	const struct chunk_walk *walk = context;
	struct kernel_memory *kernel = &walk->search->kernel;
	struct kcore *kcore = &kernel->kcore;
	const struct kernel_layout *layout = kernel->layout;
	unsigned char *buffer = walk->search->buffer;
	uint64_t unit = kcore_word(kcore, kcore_word(kcore, layout->symbol.unit_offsets) +
						  kernel->cpus->number * sizeof(unit));
	struct percpu_chunk chunk = {
		.address = address,
		.base = KERNEL_MEMBER(kernel, address, chunk.base) + unit - kernel->cpus->offset,
		.size = KERNEL_MEMBER(kernel, address, chunk.pages) * kcore->page_size,
		.has_variables = address == kcore_word(kcore, layout->symbol.first_chunk) ||
				 address == kcore_word(kcore, layout->symbol.reserved_chunk),
	};
	size_t map_size = howmany(bits_of(&chunk), 64) * sizeof(uint64_t);

	if (!chunk.size || 2 * map_size > WINDOW_BYTES ||
	    !kcore_read(kcore, KERNEL_MEMBER(kernel, address, chunk.alloc_map), buffer, map_size) ||
	    !kcore_read(kcore, KERNEL_MEMBER(kernel, address, chunk.bound_map), buffer + map_size,
			map_size))
		return -EAGAIN;
	chunk.allocated = (const void *)buffer;
	chunk.bounds = (const void *)(buffer + map_size);
	return walk->visit(walk->context, &chunk);
}

int percpu_chunks_visit(struct kernel_search *search, percpu_chunk_visitor *visit, void *context)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	struct chunk_walk walk = { search, visit, context };
	uint64_t lists = kcore_word(&kernel->kcore, layout->symbol.chunk_lists);
	uint64_t reserved = kcore_word(&kernel->kcore, layout->symbol.reserved_chunk);
	uint32_t count = kernel_int(kernel, layout->symbol.chunk_list_count);
	int err;

	if (!layout_has(layout, PART_PERCPU))
		return 0;
	/* The chunk for modules' variables is on no list. */
	err = reserved ? unless_raced(read_chunk(&walk, reserved)) : 0;
	for (size_t i = 0; i < count && !err; i++)
		err = unless_raced(kernel_list_visit(kernel, lists + i * LIST_HEAD_SIZE,
						     &layout->chunk.list, read_chunk, &walk));
	return err;
}

int percpu_areas_confirm(struct kernel_search *search)
{
	return percpu_chunks_visit(search, confirm_chunk, search);
}
