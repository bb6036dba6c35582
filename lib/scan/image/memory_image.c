/* Keeps the parts of an image, and reads its memory by address. */
#include "memory_image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/array.h"
#include "util/base.h"
#include "util/search.h"

int memory_image_add_pages(struct memory_image *image, uint64_t start, uint64_t end,
			   bool is_protected)
{
	while (start < end) {
		struct page_run *run = image->run_count ? &image->runs[image->run_count - 1] : NULL;
		size_t offset = memory_image_size(image);

		if (!run || run->end != start || run->is_protected != is_protected ||
		    page_run_size(run) == MAX_RUN_SIZE) {
			run = ARRAY_APPEND(image->runs, image->run_count, image->run_capacity);
			if (!run)
				return -ENOMEM;
			*run = (struct page_run){ start, start, offset, is_protected };
		}
		run->end = start = run->start + MIN(end - run->start, MAX_RUN_SIZE);
	}
	return 0;
}

int memory_image_add_word(struct memory_image *image, uint64_t word)
{
	uint64_t *last = ARRAY_APPEND(image->words, image->word_count, image->word_capacity);

	if (!last)
		return -ENOMEM;
	*last = word;
	return 0;
}

static void drop_buffer(struct memory_image *image)
{
	if (image->buffer)
		munmap(image->buffer, image->buffer_size + EXTENT_TAIL);
	image->buffer = NULL;
	image->buffer_size = 0;
}

int memory_image_reserve(struct memory_image *image, size_t size)
{
	size_t page = (size_t)getpagesize();
	void *buffer;

	drop_buffer(image);
	buffer = mmap(NULL, size + EXTENT_TAIL, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (buffer == MAP_FAILED)
		return -ENOMEM;
	image->buffer = buffer;
	image->buffer_size = size;
	madvise(buffer, size, MADV_HUGEPAGE);
	/* The buffer holds another program's secrets. */
	madvise(buffer, size, MADV_DONTDUMP);
	madvise(buffer, size, MADV_DONTFORK);
	for (size_t offset = 0; offset < MIN(size, image->written); offset += page)
		((volatile unsigned char *)buffer)[offset] = 0;
	return 0;
}

void memory_image_restart(struct memory_image *image)
{
	image->thread_count = image->word_count = 0;
	image->has_main_thread = false;
}

void memory_image_release(struct memory_image *image)
{
	drop_buffer(image);
	process_files_release(&image->files);
	free(image->regions);
	free(image->runs);
	free(image->threads);
	free(image->words);
	*image = (struct memory_image){ 0 };
}

const struct region *memory_image_region(const struct memory_image *image, uint64_t address)
{
	size_t at = SEARCH_FIRST(i, image->region_count, image->regions[i].end > address);

	if (at == image->region_count || image->regions[at].start > address)
		return NULL;
	return &image->regions[at];
}

size_t memory_image_run_after(const struct memory_image *image, uint64_t address)
{
	size_t last = image->last_run;

	if (last < image->run_count && image->runs[last].start <= address &&
	    address < image->runs[last].end)
		return last;
	return SEARCH_FIRST(i, image->run_count, image->runs[i].end > address);
}

const struct page_run *memory_image_run(const struct memory_image *image, uint64_t address)
{
	size_t i = memory_image_run_after(image, address);

	return i < image->run_count && image->runs[i].start <= address ? &image->runs[i] : NULL;
}

static bool find_extent(void *context, uint64_t address, struct extent *extent)
{
	struct memory_image *image = context;
	const struct page_run *run;

	image->last_run = memory_image_run_after(image, address);
	if (image->last_run == image->run_count)
		return false;
	run = &image->runs[image->last_run];
	*extent = (struct extent){ run->start, run->end, image->buffer + run->offset };
	return true;
}

static void prefetch(void *context, uint64_t address)
{
	struct extent extent;

	if (find_extent(context, address, &extent) && extent.start <= address) {
		__builtin_prefetch(extent.bytes + (address - extent.start));
		__builtin_prefetch(extent.bytes + (address - extent.start) + 64);
	}
}

struct memory memory_image_memory(struct memory_image *image)
{
	return (struct memory){ find_extent, image, prefetch };
}

void memory_image_blank(struct memory_image *image, uint64_t start, uint64_t end)
{
	for (size_t i = memory_image_run_after(image, start);
	     i < image->run_count && image->runs[i].start < end; i++) {
		const struct page_run *run = &image->runs[i];
		uint64_t from = MAX(start, run->start);

		memset(image->buffer + run->offset + (from - run->start), 0,
		       MIN(end, run->end) - from);
	}
}
