// SPDX-License-Identifier: GPL-2.0
/*
 * Zeroes the places in an image where threads leave stale pointers: stacks below their stack
 * pointers, the frames of exit(), the scratch of a thread that waits, and threads that have ended.
 * It also zeroes patched code, whose bytes only look like pointers.
 */
#include "stale_pointers.h"

#include "exit_frames.h"
#include "glibc_threads.h"
#include "thread_stacks.h"
#include "util/base.h"
#include "waiting_threads.h"

#define WORD sizeof(uint64_t)

struct stale_search {
	struct memory_image *image;
	const struct process_files *files;
	struct memory memory;
	const struct heap_map *map;
	bool keeps_ended_threads, has_unknown_stack;
};

/*
 * A coroutine's stack may be an array in a frame of the thread's own, and the frames below it are
 * then suspended, not dead. So a stack counts as in use down to any context that is saved in it.
 */
static void lower_stack_pointers(struct memory_image *image, uint64_t saved)
{
	const struct region *region = memory_image_region(image, saved);

	for (size_t i = 0; region && i < image->thread_count; i++) {
		uint64_t *pointer = &image->threads[i].regs.stack_pointer;

		if (region_holds(region, *pointer))
			*pointer = MIN(*pointer, saved);
	}
}

static void include_saved_contexts(const struct stale_search *search)
{
	struct extent extent;

	for (uint64_t at = 0; memory_next(&search->memory, &at, UINT64_MAX, &extent);) {
		uint64_t saved, context = extent.start + context_find(extent.bytes,
								      extent.end - extent.start,
								      extent.start, &saved);

		if (context == extent.end)
			continue;
		if (thread_context_is_real(&search->memory, search->files, context))
			lower_stack_pointers(search->image, saved);
		at = context + WORD;
	}
}

/* Counts the threads that have their stack pointer or their own storage in the range. */
static size_t count_users(const struct memory_image *image, struct address_range range)
{
	size_t count = 0;

	for (size_t i = 0; i < image->thread_count; i++)
		count += range_holds(range, image->threads[i].regs.stack_pointer) ||
			 range_holds(range, image->threads[i].regs.thread_pointer);
	return count;
}

/* What looks like a stack is none if blocks lie in it. */
static void blank_stack(const struct stale_search *search, uint64_t start, uint64_t end)
{
	const struct block *last = heap_map_block_before(search->map, end - 1);

	if (start < end && (!last || last->address + MAX(last->size, 1) <= start))
		memory_image_blank(search->image, start, end);
}

/* Only a stack that one thread has to itself, and is running on, is dead below that thread. */
static void blank_dead_frames(const struct stale_search *search, const struct thread_regs *thread)
{
	struct address_range stack = thread_stack_find(search->image, search->files, thread);

	if (range_holds(stack, thread->stack_pointer) && count_users(search->image, stack) == 1)
		blank_stack(search, stack.start, (thread->stack_pointer - RED_ZONE) & -WORD);
}

/* After pthread_exit() in main(), only the arguments and the environment are left. */
static void blank_ended_main_thread(const struct stale_search *search)
{
	const struct memory_image *image = search->image;
	const struct region *region = memory_image_region(image, image->main_stack_end);

	if (!image->has_main_thread && region &&
	    !count_users(image, (struct address_range){ region->start, region->end }))
		blank_stack(search, region->start, image->main_stack_end);
}

/* glibc keeps the table of thread-local blocks with the stack, and the result until a join. */
static void blank_ended_thread(void *context, const struct glibc_thread *thread)
{
	struct stale_search *search = context;
	struct address_range stack = thread->stack;
	struct address_range kept = { thread->dtv_field, thread->dtv_field + WORD };

	search->has_unknown_stack |= thread->owns_stack && !stack.end;
	if (search->keeps_ended_threads || thread->state == GLIBC_THREAD_RUNNING ||
	    !range_holds(stack, kept.start) || count_users(search->image, stack))
		return;
	if (thread->state == GLIBC_THREAD_ENDED) {
		kept.start = thread->descriptor.start;
		kept.end = MAX(kept.end, thread->descriptor.end);
		blank_stack(search, thread->argument_field, thread->argument_field + WORD);
	}
	blank_stack(search, stack.start, kept.start);
	blank_stack(search, kept.end, stack.end);
}

/* A stack that is kept for reuse lies above its guard, and no thread is on it. */
static bool may_have_idle_stack(const struct stale_search *search)
{
	const struct memory_image *image = search->image;

	for (size_t i = 1; i < image->region_count; i++) {
		const struct region *region = &image->regions[i];

		if (region->written && region[-1].end == region->start &&
		    region[-1].traits & REGION_GUARD && !(region->traits & REGION_UNRESERVED) &&
		    !process_files_at(search->files, region->start) &&
		    !count_users(image, (struct address_range){ region->start, region->end }))
			return true;
	}
	return false;
}

/* This serves where glibc's lists of threads cannot be read. From 2.32 on, glibc has a flag. */
static bool may_have_ended_threads(const struct stale_search *search)
{
	uint64_t flag = process_files_libc_global(search->files, "__libc_single_threaded"), word;

	if (flag)
		return memory_word(&search->memory, flag, &word) && !(uint8_t)word &&
		       process_files_libc_global(search->files, "_rtld_global");
	for (size_t i = 0; i < search->files->count; i++) {
		if (search->files->files[i].file->is_libpthread)
			return may_have_idle_stack(search);
	}
	return false;
}

/* We patch the code of files ourselves. A JIT's code, which may have pointers, lies elsewhere. */
static void blank_patched_code(struct memory_image *image)
{
	for (size_t i = 0; i < image->region_count; i++) {
		const struct region *region = &image->regions[i];
		const struct process_file *in;

		if (!region->written || !(region->traits & REGION_CODE))
			continue;
		in = process_files_at(&image->files, region->start);
		if (in && region->end <= process_file_globals(in).start)
			memory_image_blank(image, region->start, region->end);
	}
}

int stale_pointers_blank(struct process_heap *heap, enum stale_rule rule)
{
	struct memory_image *image = &heap->image;
	struct stale_search search = { image, &heap->image.files, memory_image_memory(image),
				       &heap->map, heap->keeps_ended_threads };
	bool has_lists;

	for (size_t i = 0; i < image->thread_count; i++) {
		struct stopped_thread *thread = &image->threads[i];

		waiting_thread_scrub(image, &thread->regs);
		if (thread->is_exiting ? exit_frames_remove(image, &thread->regs) :
					 wait_frames_remove(image, &thread->regs))
			return -ENOMEM;
		thread->regs.stack_pointer = thread_stack_lowest_frame(
			&search.memory, thread_stack_find(image, &heap->image.files, &thread->regs),
			thread->regs.stack_pointer);
	}
	blank_patched_code(image);
	if (rule == STALE_BY_ALL_CONTEXTS)
		include_saved_contexts(&search);
	for (size_t i = 0; i < image->thread_count; i++)
		blank_dead_frames(&search, &image->threads[i].regs);
	blank_ended_main_thread(&search);
	has_lists = glibc_threads_visit(&heap->image.files, &search.memory, blank_ended_thread,
					&search);
	if (search.has_unknown_stack || (!has_lists && may_have_ended_threads(&search)))
		heap->doubt =
			"glibc's records of its threads cannot be read, and their stacks may hide leaks\n"
			"  before glibc 2.34, that takes the symbols of libpthread: see --debug-dir";
	return 0;
}
