// SPDX-License-Identifier: GPL-2.0
/* Finds a thread's own stack, and has the kernel copy what lies outside it. */
#include "safe_read.h"

#include <stdatomic.h>
#include <sys/uio.h>

#include "raw_syscall.h"
#include "util/base.h"

#define MIN_PAGE ((uintptr_t)1 << MIN_PAGE_BITS)
#define WORD sizeof(uintptr_t)
/* The kernel puts no other mapping this close to the top of the first thread's stack. */
#define MAIN_STACK_REACH (64 << 20)

/*
 * These say where libc's record of a thread lies, from the thread pointer, and how much may follow
 * it.
 */
#ifdef __x86_64__
#define RECORD_START 0
#define RECORD_END 2304
#define MAX_ABOVE_RECORD (16 << 10)
#else
#define RECORD_START (-2304)
#define RECORD_END 0
#define MAX_ABOVE_RECORD (1 << 20) /* thread-local variables */
#endif

/* The kernel reads the new mask before it rejects the operation, and changes nothing. */
bool is_mapped(uintptr_t address)
{
	return address >= MIN_PAGE && raw_syscall(SYS_rt_sigprocmask, -1, address & -WORD, NULL,
						  sizeof(uint64_t)) == -EINVAL;
}

const unsigned char *window_find(struct memory_window *window, uintptr_t address)
{
	uintptr_t start = address & -(uintptr_t)WINDOW_SIZE;
	struct iovec to = { window->bytes, WINDOW_SIZE }, from = { (void *)start, WINDOW_SIZE };

	if (start < MIN_PAGE)
		return NULL;
	if (start != window->start) {
		if (!memory_may_be_copied() ||
		    raw_syscall(SYS_process_vm_readv, raw_syscall(SYS_gettid), &to, 1, &from, 1) !=
			    WINDOW_SIZE)
			return NULL;
		window->start = start;
	}
	return window->bytes + (address - start);
}

void window_erase(struct memory_window *window)
{
	for (size_t i = 0; window->start && i < WINDOW_SIZE / WORD; i++)
		((volatile uintptr_t *)window->bytes)[i] = 0;
	window->start = 0;
}

/*
 * glibc and musl keep their record of a thread at the top of its stack, and the start and the size
 * of that memory side by side in the record. Returns that start; or 0, as for the first thread.
 */
static __attribute__((noinline)) uintptr_t find_thread_memory(uintptr_t pointer)
{
	uintptr_t start = 0, found = 0;
	struct memory_window window;

	window.start = 0;
	for (uintptr_t at = pointer + RECORD_START; !found && at < pointer + RECORD_END;
	     at += WORD) {
		const void *place = (const void *)at;
		uintptr_t size;

		if (at / MIN_PAGE != pointer / MIN_PAGE)
			place = window_find(&window, at);
		size = place ? *(const uintptr_t *)place : 0;
		/* The thread's id and a pointer into the record lie side by side too. */
		if (size < start && start < pointer && size > pointer - start &&
		    size - (pointer - start) <= MAX_ABOVE_RECORD)
			found = start;
		start = size;
	}
	window_erase(&window);
	return found;
}

/* The stores are ordered for a signal handler, which may look between any two of them. */
static void find_own_stack(struct own_stack *stack, uintptr_t sp)
{
	uintptr_t top = main_stack_top(), start = 0;

	if (top - sp > MAIN_STACK_REACH)
		start = find_thread_memory(thread_pointer());
	if (start)
		top = thread_pointer();
	else if (top)
		start = top - MAIN_STACK_REACH;
	else
		return;
	stack->low = top;
	atomic_signal_fence(memory_order_seq_cst);
	stack->top = top;
	atomic_signal_fence(memory_order_seq_cst);
	stack->limit = start;
}

uintptr_t stack_explore(struct own_stack *stack, uintptr_t sp)
{
	uintptr_t page_end = (sp | (MIN_PAGE - 1)) + 1;

	if (!stack->limit)
		find_own_stack(stack, sp);
	if (sp < stack->limit || sp >= stack->low)
		return page_end;
	/* A program may have cut its stack up for coroutines, with guard pages between them. */
	for (uintptr_t page = page_end; page < stack->low; page += MIN_PAGE) {
		if (!is_mapped(page)) {
			stack->limit = page + MIN_PAGE;
			return page_end;
		}
	}
	stack->low = MAX(page_end - MIN_PAGE, stack->limit);
	return stack->top;
}
