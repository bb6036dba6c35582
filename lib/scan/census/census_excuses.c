// SPDX-License-Identifier: GPL-2.0
/*
 * Some pointers are in no image. A group of blocks that such pointers could account for is only
 * perhaps lost. Each excuse needs a sign in the process, and covers only so many blocks.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "census_internal.h"
#include "util/base.h"

/* A thread that is inside the allocator holds no more blocks than a thread cache takes at once. */
#define MAX_IN_TRANSIT 200
/* This is the usual limit on a process's descriptors, each of which may have a pointer. */
#define USUAL_DESCRIPTORS 1024
/* An object that only an epoll set points to has its descriptor this near to its start. */
#define DESCRIPTOR_PLACES 64
#define FIRST_OWN_DESCRIPTOR 3
#define MAX_DESCRIPTORS (1 << 20)
/* A ring has this many bytes for the result of each request, or more. */
#define COMPLETION_SIZE 16
#define MIN_SIGNAL_STACK 2048

static bool user_calls(const struct process_files *files, const char *function)
{
	for (size_t i = 0; i < files->count; i++) {
		if (files->files[i].file->role == FILE_OF_USER &&
		    process_file_imports(&files->files[i], function))
			return true;
	}
	return false;
}

/* Tells whether one place in each head of a group has a number that could be its own descriptor. */
static bool may_have_descriptors(struct census_work *work, uint32_t group, unsigned char *seen)
{
	const struct heap_map *suspects = &work->suspects;

	for (size_t place = 0; place < DESCRIPTOR_PLACES; place++) {
		size_t i = 0;

		memset(seen, 0, MAX_DESCRIPTORS / CHAR_BIT);
		for (uint32_t number; i < suspects->block_count; i++) {
			const struct block *block = &suspects->blocks[i];

			if (block->group != group || block->reachability != DIRECTLY_LOST)
				continue;
			if ((place + 1) * sizeof(number) > block->size ||
			    !memory_image_read(&work->heap.image,
					       block->address + place * sizeof(number), &number,
					       sizeof(number)) ||
			    number < FIRST_OWN_DESCRIPTOR || number >= MAX_DESCRIPTORS ||
			    isset(seen, number))
				break;
			setbit(seen, number);
		}
		if (i == suspects->block_count)
			return true;
	}
	return false;
}

/* Returns how many requests the kernel may have from the process, each with a pointer. */
static uint64_t count_requests(const struct memory_image *image)
{
	uint64_t size = 0;

	for (size_t i = 0; i < image->region_count; i++) {
		if (image->regions[i].traits & REGION_REQUESTS)
			size += image->regions[i].end - image->regions[i].start;
	}
	return size ? size / COMPLETION_SIZE + USUAL_DESCRIPTORS : 0;
}

static bool may_be_signal_stacks(const struct memory_image *image, struct tally heads)
{
	return (size_t)heads.objects <= image->thread_count &&
	       heads.bytes / heads.objects >= MIN_SIGNAL_STACK &&
	       user_calls(&image->files, "sigaltstack");
}

static bool kernel_may_hold(struct census_work *work, uint32_t group, struct tally heads,
			    unsigned char *scratch)
{
	const struct memory_image *image = &work->heap.image;
	bool is_small = heads.objects <= USUAL_DESCRIPTORS;

	if ((uint64_t)heads.objects <= count_requests(image) || may_be_signal_stacks(image, heads))
		return true;
	if (!work->lacks_kernel_words)
		return false;
	if (is_small && user_calls(&image->files, "timer_create"))
		return true;
	return (work->waits_in_epoll || user_calls(&image->files, "epoll_ctl")) &&
	       (is_small || may_have_descriptors(work, group, scratch));
}

int census_find_excuse(struct census_work *work, uint32_t group, struct tally heads,
		       enum excuse *excuse)
{
	unsigned char *scratch = malloc(MAX_DESCRIPTORS / CHAR_BIT);

	if (!scratch)
		return -ENOMEM;
	if (work->heap.image.shared_files.lacks_one)
		*excuse = EXCUSE_SHARED;
	else if (work->may_be_in_transit && heads.objects <= MAX_IN_TRANSIT)
		*excuse = EXCUSE_IN_TRANSIT;
	else
		*excuse =
			kernel_may_hold(work, group, heads, scratch) ? EXCUSE_KERNEL : EXCUSE_NONE;
	free(scratch);
	return 0;
}
