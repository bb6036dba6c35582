// SPDX-License-Identifier: GPL-2.0
/*
 * Tells which of a core's pages the process has written to.
 *
 * A dumper writes whole mappings. So a page counts only if it differs from what a fresh mapping
 * would have there, which is zeros or the bytes of the mapped file.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "core_dump.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

#define BATCH_SIZE (256 * KIB)
#define MAX_VVAR_PAGES 6

struct page_search {
	struct core_dump *core;
	const struct core_segment *segment;
	/* This is the file that the segment maps, or negative. */
	int original;
	char bytes[BATCH_SIZE], fresh[BATCH_SIZE];
};

/* A core does not say which mappings are shared, but the kernel's names for such memory do. */
bool core_segment_is_shared(const struct core_segment *segment)
{
	static const char *const names[] = { "/dev/zero", "/SYSV", "/memfd:", "/anon_hugepage" };

	if (segment->binary)
		return false;
	for (size_t i = 0; segment->is_deleted && i < ARRAY_SIZE(names); i++) {
		if (str_starts_with(segment->path, names[i]))
			return true;
	}
	return str_starts_with(segment->path, "/dev/shm/") ||
	       str_starts_with(segment->path, "[anon_shmem:");
}

static uint32_t traits_of(const struct core_dump *core, const struct core_segment *segment)
{
	uint32_t traits = segment->path ? file_region_traits(segment->path) : 0;

	if (segment->flags & PF_R)
		traits |= REGION_READABLE;
	if (!(segment->flags & (PF_R | PF_W | PF_X)))
		traits |= REGION_GUARD;
	if ((segment->flags & (PF_W | PF_X)) == PF_X)
		traits |= REGION_CODE;
	if (core_segment_is_shared(segment))
		traits |= REGION_SHARED;
	if (segment->start <= core->auxv.random && core->auxv.random < segment->end)
		traits |= REGION_STACK;
	return traits;
}

static int compare_batch(struct page_search *search, uint64_t at, size_t size)
{
	const struct core_segment *segment = search->segment;
	struct core_dump *core = search->core;
	int err = core_read(core->fd, segment->offset + at, search->bytes, size);
	size_t known = 0;

	if (search->original >= 0) {
		ssize_t length = pread(search->original, search->fresh, size,
				       (off_t)(segment->path_offset + at));

		known = (size_t)MAX(length, 0);
		memset(search->fresh + known, 0, size - known);
	}
	for (size_t i = 0; !err && i < size; i += core->page) {
		uint64_t address = segment->start + at + i;
		bool is_fresh = i < known ?
					!memcmp(search->bytes + i, search->fresh + i, core->page) :
					core_is_zero(search->bytes + i, core->page);

		if (!is_fresh)
			err = memory_image_add_pages(core->image, address, address + core->page,
						     !(segment->flags & PF_R));
	}
	return err;
}

/* The range counts from the start of the segment. */
static int compare_pages(struct page_search *search, uint64_t from, uint64_t to)
{
	int err = 0;

	for (; !err && from < to; from += BATCH_SIZE)
		err = compare_batch(search, from, MIN(BATCH_SIZE, to - from));
	return err;
}

/* A file system that cannot tell has no holes. */
static int compare_outside_holes(struct page_search *search, uint64_t from)
{
	const struct core_segment *segment = search->segment;
	uint64_t page = search->core->page;
	int fd = search->core->fd, err = 0;

	while (!err && from < segment->size) {
		off_t data = lseek(fd, (off_t)(segment->offset + from), SEEK_DATA), hole;
		uint64_t start, end;

		if (data < 0 && errno != ENXIO)
			return compare_pages(search, from, segment->size);
		start = data < 0 ? segment->size : ((uint64_t)data - segment->offset) & -page;
		if (start >= segment->size)
			break;
		hole = lseek(fd, data, SEEK_HOLE);
		end = hole <= data ? segment->size :
				     roundup((uint64_t)hole - segment->offset, page);
		from = MIN(end, segment->size);
		err = compare_pages(search, start, from);
	}
	return err;
}

static int find_in_binary(struct page_search *search)
{
	const struct core_segment *segment = search->segment;
	const struct core_binary *binary = segment->binary;
	bool is_data = segment->flags & PF_W || range_holds(binary->writable, segment->start);

	if (!binary->is_found)
		return is_data ? compare_outside_holes(search, 0) : 0;
	search->original = binary->loaded.file->code->fd;
	/* In a global, zeros may have been written over something else. */
	if (range_holds(binary->writable, segment->start) && segment->end <= binary->writable.end)
		return compare_pages(search, 0, segment->size);
	/* A copy that was stripped has another ELF header. */
	return compare_outside_holes(search,
				     is_data || segment->path_offset ? 0 : search->core->page);
}

/* Every kernel dumps the vdso, and new ones also its data, which lies right below it. */
static bool is_kernel_page(const struct core_dump *core, const struct core_segment *segment)
{
	uint64_t vdso = core->auxv.vdso;

	if (segment->start == vdso)
		return true;
	return !core->is_from_gdb && !segment->path && segment->flags == PF_R &&
	       vdso - segment->start <= MAX_VVAR_PAGES * core->page &&
	       segment + 1 < core->segments + core->segment_count &&
	       segment[1].start == segment->end && segment[1].dumped;
}

static int find_in_segment(struct page_search *search, uint32_t traits)
{
	const struct core_segment *segment = search->segment;
	int err;

	search->original = -1;
	if (!segment->size || is_kernel_page(search->core, segment) ||
	    (traits & REGION_SHARED && traits & REGION_RINGS))
		return 0;
	if (segment->binary)
		return find_in_binary(search);
	/* The kernel dumps a part of a mapping only for the sake of an ELF header. */
	if (segment->path && segment->dumped < segment->end - segment->start)
		return 0;
	if (str_starts_with(segment->path, "/") && !segment->is_deleted &&
	    !(traits & REGION_SHARED))
		search->original = core_open_named(segment->path);
	err = compare_outside_holes(search, 0);
	if (search->original >= 0)
		close(search->original);
	return err;
}

static int add_region(struct page_search *search)
{
	const struct core_segment *segment = search->segment;
	struct memory_image *image = search->core->image;
	struct region region = { segment->start, segment->end,
				 .traits = traits_of(search->core, segment) };
	int err = find_in_segment(search, region.traits);

	region.written = memory_image_size(image) - image->written;
	image->written += region.written;
	/* gcore calls every mapping readable. */
	if (search->core->is_from_gdb && segment->flags == PF_R && !segment->path &&
	    !region.written)
		region.traits = REGION_GUARD;
	if (err)
		return err;
	return ARRAY_PUSH(image->regions, image->region_count, image->region_capacity, region);
}

int core_pages_find(struct core_dump *core)
{
	struct page_search *search = calloc(1, sizeof(*search));
	int err = 0;

	if (!search)
		return -ENOMEM;
	search->core = core;
	for (size_t i = 0; !err && i < core->segment_count; i++) {
		search->segment = &core->segments[i];
		err = add_region(search);
	}
	free(search);
	return err;
}
