// SPDX-License-Identifier: GPL-2.0
/*
 * Excludes the kernel stacks, or parts of them, that no running code owns. Also excludes what the
 * kernel keeps of our own process, whose registers and buffers are full of the suspects' addresses.
 */
#include <unistd.h>

#include "kernel_search.h"
#include "proc/proc.h"
#include "util/base.h"

#define CACHED_STACKS 2

struct task_walk {
	struct kernel_search *search;
	/* We know ourselves by these, since our pid depends on the namespace. */
	uint64_t stack_start, code_end;
};

static int exclude_stack_area(struct kernel_search *search, uint64_t area)
{
	struct kernel_memory *kernel = &search->kernel;
	uint64_t size = KERNEL_MEMBER(kernel, area, vmap.size);

	if (size > MAX_STACK_BYTES)
		return 0;
	return search_exclude(search, KERNEL_MEMBER(kernel, area, vmap.address), size);
}

/*
 * Vector registers are saved in the thread_struct, or after the task_struct. Either way they come
 * last, and the processor decides their size: the object may end before its type does.
 */
static int exclude_own_thread(struct kernel_search *search, uint64_t task)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	uint64_t declared = layout->task.whole.size, thread = layout->task.thread.offset;
	uint64_t size = kernel_int(kernel, layout->symbol.task_size) ?: declared;
	uint64_t area = KERNEL_MEMBER(kernel, task, task.stack_area);
	int err = exclude_stack_area(search, area);

	search->stack_area_size = KERNEL_MEMBER(kernel, area, vmap.size);
	if (!err && size > thread)
		err = search_exclude(search, task + thread,
				     MIN(layout->task.thread.size, size - thread));
	if (!err && size > declared)
		err = search_exclude(search, task + declared, size - declared);
	return err;
}

/* /proc/kcore copies through a page of its own, which thus reads as whatever was read before. */
static int exclude_bounce_page(struct kernel_search *search, uint64_t task)
{
	struct kernel_memory *kernel = &search->kernel;
	struct kcore *kcore = &kernel->kcore;
	uint64_t files = KERNEL_MEMBER(kernel, task, task.files);
	uint64_t table = KERNEL_MEMBER(kernel, files, task.fd_table);
	uint64_t fds = KERNEL_MEMBER(kernel, table, task.fds);
	uint64_t file = kcore_word(kcore, fds + (uint64_t)kcore->fd * sizeof(file));
	uint64_t page = KERNEL_MEMBER(kernel, file, task.file_data);

	if (!page || kcore_word(kcore, page) != page)
		return 0;
	return search_exclude(search, page, kcore->page_size);
}

static int exclude_thread(void *context, uint64_t task)
{
	const struct task_walk *walk = context;
	struct kernel_search *search = walk->search;
	struct kernel_memory *kernel = &search->kernel;
	uint64_t mm = KERNEL_MEMBER(kernel, task, task.mm), stack, unused;

	if (mm && KERNEL_MEMBER(kernel, mm, task.stack_start) == walk->stack_start &&
	    KERNEL_MEMBER(kernel, mm, task.code_end) == walk->code_end && walk->code_end)
		return exclude_own_thread(search, task) ?: exclude_bounce_page(search, task);
	/* A thread that waits for a CPU has saved its stack pointer, as one that sleeps has. */
	if (KERNEL_MEMBER(kernel, task, task.on_cpu))
		return 0;
	stack = KERNEL_MEMBER(kernel, task, task.stack);
	unused = KERNEL_MEMBER(kernel, task, task.sp) - stack;
	return unused < MAX_STACK_BYTES ? search_exclude(search, stack, unused) : 0;
}

/*
 * Excludes the stacks of ended tasks, which are kept for reuse, and those that nobody stays on for
 * long.
 */
static int exclude_cpu_stacks(struct kernel_search *search, uint64_t offset)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	int err = 0;

	for (size_t i = 0; i < CACHED_STACKS && !err; i++)
		err = exclude_stack_area(
			search, kcore_word(&kernel->kcore, layout->symbol.cached_stacks + offset +
								   i * sizeof(offset)));
	for (size_t i = 0; i < CPU_STACKS && !err; i++) {
		if (layout->symbol.cpu_stacks[i])
			err = search_exclude(search, layout->symbol.cpu_stacks[i] + offset,
					     layout->cpu_stacks[i].size);
	}
	return err;
}

int kernel_stacks_exclude(struct kernel_search *search)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	struct task_walk walk = { search, thread_stat(getpid(), STAT_STACK_START),
				  thread_stat(getpid(), STAT_CODE_END) };
	int err;

	if (!layout_has(layout, PART_TASKS))
		return 0;
	err = kernel_tasks_visit(kernel, exclude_thread, &walk);
	for (size_t i = 0; i < kernel->cpu_count && !err; i++)
		err = exclude_cpu_stacks(search, kernel->cpus[i].offset);
	return err;
}
