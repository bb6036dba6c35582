/*
 * Zeroes the places in a snapshot where threads leave stale pointers: stacks below their stack
 * pointers, the frames of exit(), and threads that have ended.
 */
#include "stale_pointers.h"

#include "exit_frames.h"
#include "glibc_threads.h"
#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
/* libc puts the thread control block at the very top of the stack that it makes for it. */
#define MAX_TCB_SIZE (8 * KIB)

struct stale_search {
	struct memory_snapshot *copy;
	struct memory memory;
	const struct marker *marker;
};

/*
 * A coroutine's stack may be an array in a frame of the thread's own, and the frames below it are
 * then suspended, not dead. So a stack counts as in use down to any context that is saved in it.
 */
static void lower_stack_pointers(struct memory_snapshot *copy, uint64_t saved)
{
	const struct region *region = memory_snapshot_region(copy, saved);

	for (size_t i = 0; region && i < copy->thread_count; i++) {
		uint64_t *pointer = &copy->threads[i].regs.stack_pointer;

		if (region_holds(region, *pointer))
			*pointer = MIN(*pointer, saved);
	}
}

static void include_saved_contexts(struct memory_snapshot *copy)
{
	for (const struct page_run *run = copy->runs; run < copy->runs + copy->run_count; run++) {
		size_t size = run->end - run->start;

		for (size_t at = 0; at < size; at += WORD) {
			uint64_t saved;

			at += context_find(copy->buffer + run->offset + at, size - at,
					   run->start + at, &saved);
			if (at < size)
				lower_stack_pointers(copy, saved);
		}
	}
}

/*
 * The kernel may merge a thread's stack with the mapping above it. The thread control
 * block, at the top of the stack, says where that starts and how long it is.
 */
static uint64_t end_of_guarded_stack(const struct stale_search *search, const struct region *region)
{
	for (size_t i = 0; i < search->copy->thread_count; i++) {
		uint64_t tcb = search->copy->threads[i].regs.thread_pointer, start, size;

		for (uint64_t at = tcb; region_holds(region, at) && at - tcb < MAX_TCB_SIZE;
		     at += WORD) {
			if (memory_word(&search->memory, at, &start) &&
			    region_holds(region - 1, start) &&
			    memory_word(&search->memory, at + WORD, &size) &&
			    start + size - tcb <= MAX_TCB_SIZE)
				return MIN(start + size, region->end);
		}
	}
	return region->end;
}

/* Where the live part starts, if the region begins with the stack of one thread alone. */
static uint64_t start_of_live_stack(const struct stale_search *search, const struct region *region)
{
	const struct memory_snapshot *copy = search->copy;
	const struct thread_regs *owner = NULL;
	struct region stack = *region;
	bool guarded = region > copy->regions && region[-1].end == region->start &&
		       region[-1].traits & REGION_GUARD;

	if (guarded)
		stack.end = end_of_guarded_stack(search, region);
	else if (!(region->traits & REGION_STACK))
		return region->start;
	for (size_t i = 0; i < copy->thread_count; i++) {
		const struct thread_regs *thread = &copy->threads[i].regs;

		if (!region_holds(&stack, thread->stack_pointer) &&
		    !region_holds(&stack, thread->thread_pointer))
			continue;
		if (owner)
			return region->start;
		owner = thread;
	}
	if (!owner || !region_holds(&stack, owner->stack_pointer) ||
	    !(region->traits & REGION_STACK || stack.end - owner->thread_pointer <= MAX_TCB_SIZE))
		return region->start;
	return MAX(region->start, (owner->stack_pointer - RED_ZONE) & -WORD);
}

/* Whether a thread has its stack pointer or its own storage in the range. */
static bool is_in_use(const struct memory_snapshot *copy, struct address_range range)
{
	for (size_t i = 0; i < copy->thread_count; i++) {
		if (range_holds(range, copy->threads[i].regs.stack_pointer) ||
		    range_holds(range, copy->threads[i].regs.thread_pointer))
			return true;
	}
	return false;
}

/* What looks like a stack is none if blocks lie in it. */
static void blank_stack(const struct stale_search *search, uint64_t start, uint64_t end)
{
	const struct block *block = marker_block_before(search->marker, end - 1);

	if (start < end && !(block && block->address + block->size > start))
		memory_snapshot_blank(search->copy, start, end);
}

static void blank_dead_frames(const struct stale_search *search, const struct region *region)
{
	const struct memory_snapshot *copy = search->copy;

	/* After pthread_exit() in main(), only the arguments and the environment are left. */
	if (!copy->has_main_thread && region_holds(region, copy->main_stack_end) &&
	    !is_in_use(copy, (struct address_range){ region->start, region->end }))
		blank_stack(search, region->start, copy->main_stack_end);
	else
		blank_stack(search, region->start, start_of_live_stack(search, region));
}

/* glibc keeps the table of thread-local blocks with the stack, and the result until a join. */
static void blank_ended_thread(void *context, const struct glibc_thread *thread)
{
	const struct stale_search *search = context;
	struct address_range stack = thread->stack;
	struct address_range kept = { thread->dtv_field, thread->dtv_field + WORD };

	if (thread->state == GLIBC_THREAD_RUNNING || !range_holds(stack, kept.start) ||
	    is_in_use(search->copy, stack))
		return;
	if (thread->state == GLIBC_THREAD_ENDED) {
		kept.start = thread->descriptor.start;
		kept.end = MAX(kept.end, thread->descriptor.end);
		blank_stack(search, thread->argument_field, thread->argument_field + WORD);
	}
	blank_stack(search, stack.start, kept.start);
	blank_stack(search, kept.end, stack.end);
}

int stale_pointers_blank(struct memory_snapshot *copy, const struct process_files *files,
			 const struct marker *marker)
{
	struct stale_search search = { copy, memory_snapshot_memory(copy), marker };

	for (size_t i = 0; i < copy->thread_count; i++) {
		struct stopped_thread *thread = &copy->threads[i];

		if (thread->is_exiting && exit_frames_remove(copy, files, &thread->regs))
			return -ENOMEM;
	}
	include_saved_contexts(copy);
	for (size_t i = 0; i < copy->region_count; i++)
		blank_dead_frames(&search, &copy->regions[i]);
	glibc_threads_visit(files, &search.memory, blank_ended_thread, &search);
	return 0;
}
