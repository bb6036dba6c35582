// SPDX-License-Identifier: GPL-2.0
/* Lists the heaps that the arenas lead to. What the main arena has mapped is on no list. */
#include <stdlib.h>

#include "glibc_malloc.h"
#include "util/array.h"

/* The heaps of the other arenas are aligned to the size that they can grow to. */
#define USUAL_MAX_HEAP (64 * MIB)
#define HUGE_PAGES_IN_HEAP 4

/* This is the start of a `heap_info`, which has grown in 2.35. */
struct heap_header {
	uint64_t arena, previous, size, accessible_size;
};

uint64_t glibc_private_end(struct glibc_malloc *glibc, uint64_t address, uint64_t limit)
{
	while (address < limit && glibc_take_step(glibc)) {
		const struct region *region = memory_image_region(glibc->image, address);

		if (!region || region->traits & REGION_SHARED)
			break;
		address = region->end;
	}
	return MIN(address, limit);
}

static void add_heap(struct glibc_malloc *glibc, struct heap heap)
{
	heap.kept_end = glibc_private_end(glibc, heap.start, heap.kept_end);
	heap.end = MIN(heap.end, heap.kept_end);
	if (heap.start <= heap.first_chunk && heap.first_chunk < heap.end &&
	    ARRAY_PUSH(glibc->heaps, glibc->heap_count, glibc->heap_capacity, heap))
		glibc->failure = -ENOMEM;
}

/* Returns the end of the memory that sbrk() has given, or `start` if that came from mmap(). */
static uint64_t break_end(const struct memory_image *image, uint64_t start)
{
	const struct region *region = memory_image_region(image, start);
	uint64_t end = start;

	if (region && start % MIN_PAGE)
		end = region->end;
	while ((region = memory_image_region(image, end)) && region->traits & REGION_BREAK)
		end = region->end;
	return end;
}

/* `system_mem` also counts what others have taken with sbrk() between the parts of the heap. */
static void add_main_heap(struct glibc_malloc *glibc, struct malloc_arena *arena)
{
	uint64_t top_end = arena->top + chunk_size(glibc_chunk(glibc, arena->top));
	struct heap heap = { arena, glibc->parameters.sbrk_base };

	if (!glibc->parameters.is_found && arena->is_contiguous)
		heap.start = top_end - arena->system_mem;
	heap.first_chunk = roundup(heap.start, CHUNK_ALIGNMENT);
	heap.end = heap.start + arena->system_mem;
	if (!arena->is_contiguous) {
		heap.end = break_end(glibc->image, heap.start);
	} else if (heap.end != top_end) {
		heap_map_doubt(glibc->map,
			       "the main heap of glibc does not end where its top does");
		heap.end = MAX(break_end(glibc->image, heap.start), MIN(heap.end, top_end));
	}
	heap.kept_end = heap.end;
	add_heap(glibc, heap);
}

static bool read_heap_header(struct glibc_malloc *glibc, const struct malloc_arena *arena,
			     uint64_t start, struct heap_header *header)
{
	uint64_t alignment = start & -start;

	return start % MIN_PAGE == 0 &&
	       memory_image_read(glibc->image, start, header, sizeof(*header)) &&
	       header->arena == arena->record.start && header->size &&
	       header->size <= header->accessible_size && header->accessible_size <= alignment &&
	       header->size % MIN_PAGE == 0;
}

/* With `glibc.malloc.hugetlb=2`, some releases keep the usual size if they get no huge pages. */
static uint64_t heap_of_top(struct glibc_malloc *glibc, const struct malloc_arena *arena)
{
	uint64_t start = arena->top & -(glibc->parameters.huge_page_size * HUGE_PAGES_IN_HEAP);
	struct heap_header header;

	if (read_heap_header(glibc, arena, start, &header) && arena->top - start < header.size)
		return start;
	return arena->top & -USUAL_MAX_HEAP;
}

/* Goes from the heap that has the top back to the first, in which the arena follows the header. */
static bool add_heap_chain(struct glibc_malloc *glibc, struct malloc_arena *arena,
			   struct hashmap *seen)
{
	uint64_t header_size = arena->record.start % MIN_PAGE;
	struct heap_header header;

	for (uint64_t start = heap_of_top(glibc, arena);; start = header.previous) {
		bool is_first = start + header_size == arena->record.start;
		uint64_t first_chunk = is_first ? arena->record.end : start + header_size;

		if (hashmap_get(seen, start) || !read_heap_header(glibc, arena, start, &header))
			return false;
		if (hashmap_put(seen, start, arena)) {
			glibc->failure = -ENOMEM;
			return false;
		}
		add_heap(glibc,
			 (struct heap){ arena, start, roundup(first_chunk, CHUNK_ALIGNMENT),
					start + header.size, start + header.accessible_size });
		glibc_add_range(glibc, &glibc->map->records, start, start + header_size);
		if (is_first)
			return true;
	}
}

static int compare_heaps(const void *left, const void *right)
{
	const struct heap *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

static void sort_heaps(struct glibc_malloc *glibc)
{
	if (!glibc->heap_count)
		return;
	qsort(glibc->heaps, glibc->heap_count, sizeof(*glibc->heaps), compare_heaps);
	for (struct heap *heap = glibc->heaps; heap + 1 < glibc->heaps + glibc->heap_count;
	     heap++) {
		if (heap->kept_end <= heap[1].start)
			continue;
		heap_map_doubt(glibc->map, "two heaps of glibc overlap");
		heap->kept_end = heap[1].start;
		heap->end = MIN(heap->end, heap->kept_end);
	}
}

void glibc_list_heaps(struct glibc_malloc *glibc)
{
	struct hashmap seen = { 0 };

	if (glibc->arenas[0].top)
		add_main_heap(glibc, &glibc->arenas[0]);
	for (size_t i = 1; i < glibc->arena_count; i++) {
		if (!add_heap_chain(glibc, &glibc->arenas[i], &seen))
			heap_map_doubt(glibc->map, "an arena of glibc has a damaged list of heaps");
	}
	hashmap_clear(&seen, NULL);
	sort_heaps(glibc);
}
