/*
 * An allocator may be linked in and stripped, so its structures are known by their contents. Those
 * of jemalloc 5 and mimalloc 3 start on a page, and each has words that must agree with one
 * another. tcmalloc's tables have no such marks, and are known by its variables.
 */
#include "allocator_records.h"

#include <string.h>

#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define MIN_PAGE (4 * KIB)
#define BASE_BLOCK_ALIGNMENT (2 * MIB)
#define EXTENT_ALIGNMENT 64
/* From 5.3 on, these words enclose the stacks of a thread's cache. */
#define CACHE_START UINT64_C(0x7a7a7a7a7a7a7a7a)
#define CACHE_END UINT64_C(0xa7a7a7a7a7a7a7a7)
#define MAX_CACHE_SIZE (1 * MIB)
#define MIMALLOC_SLICE (64 * KIB)

/* How jemalloc's record of a slab or of a large block begins. */
struct extent_record {
	uint64_t bits, address, size;
};

/* Metadata is cut from base blocks. Each begins with this, whose record is of what is left. */
struct base_block {
	uint64_t size, next;
	struct extent_record unused;
};

/* The header of a run of blocks of one size, which lies just before the first. */
struct mimalloc_page {
	uint64_t thread, free_list;
	uint16_t used, capacity, reserved;
	uint64_t other_free_lists[2];
	uint64_t block_size, first_block;
};

static bool is_mimalloc_page(const struct mimalloc_page *page, uint64_t start)
{
	uint64_t free_offset = page->free_list ? page->free_list - page->first_block : 0;

	return page->first_block - start - sizeof(*page) < MIMALLOC_SLICE && page->block_size &&
	       page->block_size % WORD == 0 && page->used <= page->capacity &&
	       page->capacity <= page->reserved && free_offset % page->block_size == 0 &&
	       free_offset / page->block_size < page->capacity;
}

static bool is_base_block(const struct base_block *block, uint64_t start)
{
	return block->size && (block->size | block->next) % BASE_BLOCK_ALIGNMENT == 0 &&
	       block->unused.size < block->size &&
	       block->unused.address + block->unused.size == start + block->size;
}

/* A record points to a large block, or to a slab's first. An arena's hooks have no size after. */
static void blank_extent_records(struct memory_snapshot *copy, uint64_t start, uint64_t end)
{
	struct memory memory = memory_snapshot_memory(copy);
	struct extent extent;

	while (memory_next(&memory, &start, end, &extent)) {
		for (uint64_t at = extent.start; at + EXTENT_ALIGNMENT <= extent.end;
		     at += EXTENT_ALIGNMENT) {
			const struct extent_record *record =
				(const void *)(extent.bytes + (at - extent.start));

			if (record->address && record->size >= MIN_PAGE)
				memory_snapshot_blank(copy, at + WORD, at + 2 * WORD);
		}
	}
}

/*
 * A cache still names the blocks that it has handed out, even after its thread has ended. By then
 * its memory may be in other use, so every word must be one that a cache could have.
 */
static void blank_thread_cache(struct memory_snapshot *copy, uint64_t start)
{
	struct memory memory = memory_snapshot_memory(copy);

	for (uint64_t at = start + WORD, word; at < start + MAX_CACHE_SIZE; at += WORD) {
		if (!memory_word(&memory, at, &word) || !word)
			continue;
		if (word == CACHE_END)
			memory_snapshot_blank(copy, start, at);
		if (word == CACHE_END || word % WORD || !memory_snapshot_region(copy, word))
			return;
	}
}

void allocator_records_blank(struct memory_snapshot *copy)
{
	for (const struct page_run *run = copy->runs; run < copy->runs + copy->run_count; run++) {
		for (uint64_t at = run->start; at < run->end; at += MIN_PAGE) {
			const void *page = copy->buffer + run->offset + (at - run->start);
			const struct base_block *block = page;

			if (*(const uint64_t *)page == CACHE_START)
				blank_thread_cache(copy, at);
			else if (at % BASE_BLOCK_ALIGNMENT == 0 && is_base_block(block, at))
				blank_extent_records(copy, at + EXTENT_ALIGNMENT,
						     block->unused.address);
			else if (at % MIMALLOC_SLICE == 0 && is_mimalloc_page(page, at))
				memory_snapshot_blank(copy, at, at + sizeof(struct mimalloc_page));
		}
	}
}

static bool is_set(const struct memory *memory, const struct process_file *in, const char *name)
{
	const struct data_symbol *symbol = data_symbols_find(in->file->symbols, name);
	uint64_t word;

	return symbol && memory_word(memory, in->bias + symbol->start, &word) && word;
}

/* A stripped library still exports the profiler's options. */
static bool has_profiler(const struct data_symbols *symbols)
{
	size_t count;
	const struct data_symbol *list = data_symbols_list(symbols, &count);

	for (size_t i = 0; i < count; i++) {
		if (strstr(list[i].name, "FLAGS_heap_profile_"))
			return true;
	}
	return false;
}

static bool environment_starts_profiler(struct memory_snapshot *copy)
{
	static const char variable[] = "\0HEAPPROFILE=";
	const struct region *stack = memory_snapshot_region(copy, copy->main_stack_end);
	struct memory memory = memory_snapshot_memory(copy);
	uint64_t at = copy->main_stack_end;
	struct extent extent;

	while (stack && memory_next(&memory, &at, stack->end, &extent)) {
		const char *found = memmem(extent.bytes, extent.end - extent.start, variable,
					   sizeof(variable) - 1);

		if (found)
			return found[sizeof(variable) - 1];
	}
	return false;
}

const char *allocator_records_find_table(struct memory_snapshot *copy,
					 const struct process_files *files)
{
	struct memory memory = memory_snapshot_memory(copy);
	bool asked = environment_starts_profiler(copy);

	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		if (!(in->is_program || in->file->role == FILE_ALLOCATOR) ||
		    !loaded_file_symbols(in->file))
			continue;
		if (is_set(&memory, in, "_ZN11MallocBlock10alloc_map_E"))
			return "tcmalloc's debug build points to every block, which hides any leak\n"
			       "  link or preload its ordinary build";
		if (is_set(&memory, in, "_ZL12heap_profile") ||
		    (asked && has_profiler(in->file->symbols)))
			return "tcmalloc's heap profiler points to every block, which hides any leak\n"
			       "  stop the profiler, or start the program without HEAPPROFILE";
	}
	return NULL;
}
