// SPDX-License-Identifier: GPL-2.0
/* Keeps the parts of an image, and reads its memory by address. */
#include "memory_image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

#include "image_window.h"
#include "util/array.h"
#include "util/base.h"
#include "util/search.h"
#include "util/str.h"

uint32_t file_region_traits(const char *path)
{
	if (str_starts_with(path, "anon_inode:[io_uring]") || str_starts_with(path, "/[aio]"))
		return REGION_REQUESTS;
	if (file_role_of(path) == FILE_AGENT)
		return str_starts_with(path, "/memfd:") ? REGION_RINGS : REGION_PRELOADED;
	return file_has_traits(path, FILE_IS_JEMALLOC) ? REGION_JEMALLOC : 0;
}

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

void memory_image_drop_contents(struct memory_image *image)
{
	if (image->buffer)
		munmap(image->buffer, image->buffer_size + EXTENT_TAIL);
	image_window_free(image->window);
	image->window = NULL;
	image->failure = 0;
	image->buffer = NULL;
	image->buffer_size = 0;
}

int memory_image_reserve(struct memory_image *image, size_t size)
{
	size_t page = (size_t)getpagesize();
	void *buffer;

	memory_image_drop_contents(image);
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

int memory_image_stream(struct memory_image *image, const struct image_reader *reader)
{
	memory_image_drop_contents(image);
	image->window = image_window_new(reader);
	return image->window ? 0 : -ENOMEM;
}

void memory_image_restart(struct memory_image *image)
{
	image->thread_count = image->word_count = 0;
	image->has_main_thread = false;
}

void memory_image_release(struct memory_image *image)
{
	memory_image_drop_contents(image);
	process_files_release(&image->files);
	shared_files_release(&image->shared_files);
	free(image->regions);
	free(image->runs);
	free(image->threads);
	free(image->words);
	*image = (struct memory_image){ 0 };
}

/* The allocator makes only those calls that get memory or give it back, and waits only for a lock.
 */
static bool waits_in_call(const struct thread_regs *thread UNUSED)
{
#ifdef __x86_64__
	struct user_regs_struct general;
	long call;

	memcpy(&general, thread->bytes, sizeof(general));
	call = (long)general.orig_rax;
	return call >= 0 && call != SYS_brk && call != SYS_mmap && call != SYS_mremap &&
	       call != SYS_munmap && call != SYS_mprotect && call != SYS_madvise;
#else
	return false;
#endif
}

bool memory_image_has_busy_thread(const struct memory_image *image)
{
	for (size_t i = 0; i < image->thread_count; i++) {
		if (!image->threads[i].is_exiting && !waits_in_call(&image->threads[i].regs))
			return true;
	}
	return false;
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

/* Returns how many written bytes lie below an address. */
static uint64_t written_below(const struct memory_image *image, uint64_t address)
{
	size_t i = memory_image_run_after(image, address);

	if (i == image->run_count)
		return memory_image_size(image);
	return image->runs[i].offset + (MAX(address, image->runs[i].start) - image->runs[i].start);
}

uint64_t memory_image_written(const struct memory_image *image, struct address_range range)
{
	if (range.start >= range.end)
		return 0;
	return written_below(image, range.end) - written_below(image, range.start);
}

static bool find_extent(void *context, uint64_t address, struct extent *extent)
{
	struct memory_image *image = context;
	const struct page_run *run;

	image->last_run = memory_image_run_after(image, address);
	if (image->last_run == image->run_count)
		return false;
	run = &image->runs[image->last_run];
	if (image->window)
		image_window_find(image, run, MAX(address, run->start), extent);
	else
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
	return (struct memory){ find_extent, image, image->window ? NULL : prefetch };
}

/* What is in no segment of a file is zero. */
static void read_unwritten(const struct memory_image *image, uint64_t address, unsigned char *bytes,
			   size_t size)
{
	const struct process_file *in = process_files_at(&image->files, address);
	const struct elf_segment *segment =
		in ? elf_file_segment_at(in->file->code, address - in->bias) : NULL;

	memset(bytes, 0, size);
	if (segment)
		elf_file_read(
			in->file->code, address - in->bias, bytes,
			MIN(size, segment->address + segment->file_size - (address - in->bias)));
}

bool memory_image_read(struct memory_image *image, uint64_t address, void *bytes, size_t size)
{
	for (unsigned char *to = bytes; size;) {
		size_t next = memory_image_run_after(image, address), length;
		uint64_t written = next < image->run_count ? image->runs[next].start : UINT64_MAX;
		const struct region *region;
		struct extent extent;

		if (written <= address && find_extent(image, address, &extent)) {
			length = MIN(size, extent.end - address);
			memcpy(to, extent.bytes + (address - extent.start), length);
		} else if ((region = memory_image_region(image, address))) {
			length = MIN(size, MIN(region->end, written) - address);
			read_unwritten(image, address, to, length);
		} else {
			return false;
		}
		address += length;
		to += length;
		size -= length;
	}
	return true;
}

void memory_image_blank(struct memory_image *image, uint64_t start, uint64_t end)
{
	if (image->window) {
		image_window_blank(image, start, end);
		return;
	}
	for (size_t i = memory_image_run_after(image, start);
	     i < image->run_count && image->runs[i].start < end; i++) {
		const struct page_run *run = &image->runs[i];
		uint64_t from = MAX(start, run->start);

		memset(image->buffer + run->offset + (from - run->start), 0,
		       MIN(end, run->end) - from);
	}
}
