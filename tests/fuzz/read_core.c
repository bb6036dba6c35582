// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the reader of core files, and the finders of blocks that then read the image. */
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "scan/core/core_file.h"
#include "scan/finders/finders.h"
#include "util/base.h"

#define MAX_BLOCKS 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void hear(void *context UNUSED, const char *text)
{
	assert(*text);
}

static void check_image(struct memory_image *image)
{
	struct memory memory = memory_image_memory(image);
	uint64_t written = 0, streamed = 0, at = 0;
	struct extent extent;

	assert(image->thread_count);
	for (size_t i = 0; i < image->region_count; i++) {
		const struct region *region = &image->regions[i];

		assert(region->start < region->end && (!i || region[-1].end <= region->start));
		assert(region->written ==
		       memory_image_written(image,
					    (struct address_range){ region->start, region->end }));
		written += region->written;
	}
	while (memory_next(&memory, &at, UINT64_MAX, &extent))
		streamed += extent.end - extent.start;
	assert(!image->failure && written == image->written && streamed == written);
}

static void find_blocks(struct memory_image *image, const struct block_finder *finder)
{
	struct heap_map map = { 0 };
	int err = heap_map_reset(&map, MAX_BLOCKS);

	if (!err)
		err = finder->find(finder->context, image, &map);
	assert(!err && map.block_count <= map.totals.blocks);
	for (size_t i = 1; i < map.block_count; i++)
		assert(map.blocks[i - 1].address + map.blocks[i - 1].size <= map.blocks[i].address);
	heap_map_release(&map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct log notes = { hear };
	struct memory_image image = { 0 };
	struct core_facts facts;
	struct file_cache cache;
	struct error error;
	char path[32];
	int fd = memfd_create("core", MFD_CLOEXEC), err = file_cache_init(&cache, NULL, 0);
	ssize_t length = write(fd, data, size);

	assert(!err && length == (ssize_t)size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	err = core_file_open(path, &cache, &notes, &image, &facts, &error);
	assert(!err || error.text[0]);
	if (!err) {
		check_image(&image);
		find_blocks(&image, &(struct block_finder){ glibc_find_blocks });
		find_blocks(&image, &(struct block_finder){ jemalloc_find_blocks });
	}
	memory_image_release(&image);
	file_cache_release(&cache);
	close(fd);
	return 0;
}
