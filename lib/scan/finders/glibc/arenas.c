// SPDX-License-Identifier: GPL-2.0
/* Finds the main arena by its bins among libc's globals, and the others by the ring of arenas. */
#include "glibc_malloc.h"
#include "util/array.h"

#define BIN_COUNT 127
#define MAX_ARENAS 65536
#define NONCONTIGUOUS 2

struct bin {
	uint64_t forward, back;
};

/* This is a `struct malloc_state` from its top on, which is the same in every release. */
struct arena_body {
	uint64_t top, last_remainder;
	struct bin bins[BIN_COUNT];
	uint32_t bin_map[4];
	uint64_t next, next_free, attached_threads, system_mem, max_system_mem;
};

/* This comes before the body. From 2.43 on, it ends after the flags. */
struct arena_head {
	uint32_t lock, flags;
	uint64_t has_fast_chunks;
	uint64_t fastbins[FASTBIN_COUNT];
};

/* No size belongs to the last bin, so it is always empty. */
#define LAST_BIN offsetof(struct arena_body, bins[BIN_COUNT - 1])

static const size_t head_sizes[] = { sizeof(struct arena_head),
				     offsetof(struct arena_head, has_fast_chunks) };

struct main_arena {
	struct malloc_arena arena;
	size_t head_size;
	struct address_range globals, parameters_record;
	struct malloc_parameters parameters;
};

/* Both links of an empty bin point to where a chunk with these links would start. */
static bool is_empty_bin(const struct glibc_malloc *glibc, uint64_t bin)
{
	return glibc_word(glibc, bin) == bin - CHUNK_HEADER &&
	       glibc_word(glibc, bin + WORD) == bin - CHUNK_HEADER;
}

static bool is_arena(const struct glibc_malloc *glibc, uint64_t address, size_t head_size)
{
	uint64_t last_bin = address + head_size + LAST_BIN;

	return address % WORD == 0 && is_empty_bin(glibc, last_bin) &&
	       !is_empty_bin(glibc, last_bin + sizeof(struct bin));
}

static uint64_t next_arena(const struct glibc_malloc *glibc, uint64_t address, size_t head_size)
{
	return glibc_word(glibc, address + head_size + offsetof(struct arena_body, next));
}

static bool read_arena(struct glibc_malloc *glibc, uint64_t address, size_t head_size,
		       struct malloc_arena *arena)
{
	uint64_t bins = address + head_size + offsetof(struct arena_body, bins);
	struct arena_head head = { 0 };
	struct arena_body body;

	if (!memory_image_read(glibc->image, address, &head, head_size) ||
	    !memory_image_read(glibc->image, address + head_size, &body, sizeof(body)))
		return false;
	*arena = (struct malloc_arena){
		.record = { address, address + head_size + sizeof(body) },
		.is_contiguous = !(head.flags & NONCONTIGUOUS),
		.has_fastbins = head_size == sizeof(head),
		/* An arena that has no memory yet has its first bin for a top. */
		.top = body.top == bins - CHUNK_HEADER ? 0 : body.top,
		.system_mem = body.system_mem,
	};
	memcpy(arena->fastbins, head.fastbins, sizeof(head.fastbins));
	for (size_t i = 0; i < BIN_COUNT; i++) {
		struct malloc_chunk links = { .forward = body.bins[i].forward,
					      .back = body.bins[i].back };

		arena->bin_balance +=
			link_balance(bins + i * sizeof(struct bin) - CHUNK_HEADER, links);
	}
	return true;
}

/* The link to the next arena, which may be this one again, tells the size of the head. */
static bool read_main_arena(struct glibc_malloc *glibc, uint64_t last_bin, struct main_arena *found)
{
	for (size_t i = 0; i < ARRAY_SIZE(head_sizes); i++) {
		size_t head_size = found->head_size = head_sizes[i];
		uint64_t address = last_bin - LAST_BIN - head_size;

		if (range_holds(found->globals, address) && is_arena(glibc, address, head_size) &&
		    is_arena(glibc, next_arena(glibc, address, head_size), head_size))
			return read_arena(glibc, address, head_size, &found->arena);
	}
	return false;
}

/* Returns the first word from `start` on that is the first link of an empty bin; or 0. */
static uint64_t find_empty_bin(const struct glibc_malloc *glibc, uint64_t start, uint64_t end)
{
	struct extent extent;

	while (memory_next(&glibc->memory, &start, end, &extent)) {
		for (uint64_t at = extent.start; at < extent.end; at += WORD) {
			uint64_t link;

			memcpy(&link, extent.bytes + (at - extent.start), WORD);
			if (link == at - CHUNK_HEADER)
				return at;
		}
	}
	return 0;
}

static bool find_main_arena(struct glibc_malloc *glibc, struct main_arena *found)
{
	uint64_t bin = found->globals.start & -WORD;

	for (; (bin = find_empty_bin(glibc, bin, found->globals.end)); bin += WORD) {
		if (!read_main_arena(glibc, bin, found))
			continue;
		found->parameters_record = glibc_read_parameters(
			glibc, &found->arena, found->globals, &found->parameters);
		/* Some releases set the main arena up when the program starts. */
		return found->arena.system_mem || found->arena.top ||
		       found->parameters.mapped_count ||
		       next_arena(glibc, found->arena.record.start, found->head_size) !=
			       found->arena.record.start;
	}
	return false;
}

static void add_arena(struct glibc_malloc *glibc, const struct malloc_arena *arena)
{
	if (ARRAY_PUSH(glibc->arenas, glibc->arena_count, glibc->arena_capacity, *arena))
		glibc->failure = -ENOMEM;
	glibc_add_range(glibc, &glibc->map->records, arena->record.start, arena->record.end);
}

static void add_other_arenas(struct glibc_malloc *glibc, uint64_t first, size_t head_size)
{
	uint64_t address = next_arena(glibc, first, head_size);
	struct hashmap seen = { 0 };
	struct malloc_arena arena;

	for (; address != first; address = next_arena(glibc, address, head_size)) {
		if (glibc->arena_count == MAX_ARENAS || hashmap_get(&seen, address) ||
		    !is_arena(glibc, address, head_size) ||
		    !read_arena(glibc, address, head_size, &arena)) {
			heap_map_doubt(glibc->map, "the list of glibc's arenas is damaged");
			break;
		}
		if (hashmap_put(&seen, address, glibc)) {
			glibc->failure = -ENOMEM;
			break;
		}
		add_arena(glibc, &arena);
	}
	hashmap_clear(&seen, NULL);
}

void glibc_read_arenas(struct glibc_malloc *glibc)
{
	const struct process_files *files = &glibc->image->files;
	struct main_arena best = { 0 };

	/* dlmopen() loads a second libc, and so does dlopen() in a static program. */
	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		struct main_arena found = { .globals = process_file_globals(in) };

		if (process_file_has_libc(in) && find_main_arena(glibc, &found) &&
		    (!best.head_size || found.arena.system_mem > best.arena.system_mem))
			best = found;
	}
	if (!best.head_size)
		return;
	glibc->globals = best.globals;
	glibc->parameters = best.parameters;
	if (!best.parameters.is_found)
		heap_map_doubt(glibc->map, "the totals that glibc keeps of its heap are damaged");
	glibc_add_range(glibc, &glibc->map->records, best.parameters_record.start,
			best.parameters_record.end);
	best.arena.is_main = true;
	add_arena(glibc, &best.arena);
	add_other_arenas(glibc, best.arena.record.start, best.head_size);
}
