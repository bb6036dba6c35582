// SPDX-License-Identifier: GPL-2.0
/*
 * A scan mostly reads in order of address, and those reads go through one buffer that stays in the
 * processor's cache. A read from anywhere else fetches a single page, which is kept for a while.
 */
#include "image_window.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "util/base.h"

#define WINDOW_PAGE (4 * KIB)
#define PAGE_SLOTS 4096
#define MAX_STREAM_SIZE (256 * KIB)
/* A read that starts no further than this after the last one goes on with the same stream. */
#define MAX_STREAM_SKIP (16 * KIB)

struct image_window {
	struct image_reader reader;
	struct range_list blanked;
	bool blanked_is_merged;
	struct address_range streamed, latest;
	uint64_t page_ends[PAGE_SLOTS]; /* An empty slot has 0. */
	unsigned char stream[MAX_STREAM_SIZE + EXTENT_TAIL];
	unsigned char pages[PAGE_SLOTS][WINDOW_PAGE + EXTENT_TAIL];
};

_Static_assert(sizeof(struct image_window) <= IMAGE_WINDOW_MEMORY, "the window has grown");

struct image_window *image_window_new(const struct image_reader *reader)
{
	struct image_window *window = mmap(NULL, sizeof(*window), PROT_READ | PROT_WRITE,
					   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (window == MAP_FAILED) {
		reader->close(reader->context);
		return NULL;
	}
	/* The window holds another program's secrets. */
	madvise(window, sizeof(*window), MADV_DONTDUMP);
	window->reader = *reader;
	return window;
}

void image_window_free(struct image_window *window)
{
	if (!window)
		return;
	window->reader.close(window->reader.context);
	range_list_release(&window->blanked);
	munmap(window, sizeof(*window));
}

static void erase_blanked(struct image_window *window, uint64_t start, uint64_t end,
			  unsigned char *bytes)
{
	const struct range_list *list = &window->blanked;

	if (!window->blanked_is_merged)
		range_list_merge(&window->blanked);
	window->blanked_is_merged = true;
	for (size_t i = range_list_after(list, start);
	     i < list->count && list->ranges[i].start < end; i++) {
		uint64_t from = MAX(start, list->ranges[i].start);

		memset(bytes + (from - start), 0, MIN(end, list->ranges[i].end) - from);
	}
}

static void read_or_zero(struct memory_image *image, uint64_t address, unsigned char *bytes,
			 size_t size)
{
	const struct image_reader *reader = &image->window->reader;
	int err = reader->read(reader->context, address, bytes, size);

	if (!err)
		return;
	memset(bytes, 0, size);
	if (!image->failure)
		image->failure = err;
}

/* The tail of the last extent of a run is in the next run, if the two touch. */
static void fill(struct memory_image *image, const struct page_run *run, struct address_range range,
		 unsigned char *bytes)
{
	size_t size = range.end - range.start;

	read_or_zero(image, range.start, bytes, range.end < run->end ? size + EXTENT_TAIL : size);
	if (range.end == run->end && memory_image_run(image, range.end))
		read_or_zero(image, range.end, bytes + size, EXTENT_TAIL);
	else if (range.end == run->end)
		memset(bytes + size, 0, EXTENT_TAIL);
	erase_blanked(image->window, range.start, range.end + EXTENT_TAIL, bytes);
	image->window->latest = range;
}

/* Returns the range that a stream has just read, if a read of this page would go on with it. */
static const struct address_range *stream_before(const struct image_window *window, uint64_t page)
{
	if (page - window->streamed.end <= MAX_STREAM_SKIP)
		return &window->streamed;
	return page - window->latest.end <= MAX_STREAM_SKIP ? &window->latest : NULL;
}

void image_window_find(struct memory_image *image, const struct page_run *run, uint64_t address,
		       struct extent *extent)
{
	struct image_window *window = image->window;
	struct address_range page = { address & -WINDOW_PAGE, (address | (WINDOW_PAGE - 1)) + 1 };
	size_t slot = page.start / WINDOW_PAGE % PAGE_SLOTS;

	if (!range_holds(window->streamed, address) && window->page_ends[slot] != page.end) {
		const struct address_range *before = stream_before(window, page.start);

		if (before) {
			uint64_t size = MIN(2 * (before->end - before->start), MAX_STREAM_SIZE);

			window->streamed.end =
				page.start + MIN(MAX(size, WINDOW_PAGE), run->end - page.start);
			window->streamed.start = page.start;
			fill(image, run, window->streamed, window->stream);
		} else {
			window->page_ends[slot] = page.end;
			fill(image, run, page, window->pages[slot]);
		}
	}
	if (range_holds(window->streamed, address))
		*extent = (struct extent){ window->streamed.start, window->streamed.end,
					   window->stream };
	else
		*extent = (struct extent){ page.start, page.end, window->pages[slot] };
}

static void forget_pages(struct image_window *window)
{
	window->streamed = (struct address_range){ 0 };
	memset(window->page_ends, 0, sizeof(window->page_ends));
}

void image_window_blank(struct memory_image *image, uint64_t start, uint64_t end)
{
	struct image_window *window = image->window;

	if (start >= end)
		return;
	if (range_list_add(&window->blanked, start, end))
		image->failure = -ENOMEM;
	window->blanked_is_merged = false;
	forget_pages(window);
}

void image_window_forget_blanks(struct image_window *window)
{
	range_list_release(&window->blanked);
	forget_pages(window);
}
