// SPDX-License-Identifier: GPL-2.0
/*
 * The mappings do not tell where a thread's stack is. The kernel joins it with its neighbours, from
 * glibc 2.42 on its guard is no mapping, and a program may cut it from memory of its own. But glibc
 * and musl both put the thread's descriptor at its top, and record its start and its size there.
 */
#include "thread_stacks.h"

#include <ucontext.h>

#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
/* This is no less than glibc's struct pthread. */
#define MAX_DESCRIPTOR_SIZE (4 * KIB)
/* Besides thread-local variables, padding and spare room for more may lie above a descriptor. */
#define MAX_PADDING (64 * KIB)
#define MIN_STACK_SIZE (2 * KIB)

#if defined(__x86_64__)
#define SAVED_STACK_POINTER offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP])
#define SAVED_CODE_POINTER offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])
#define DESCRIPTOR_OFFSET 0
#define X87_RESERVED_BITS 0xe0c0
#define X87_RESERVED_ONES 0x40
#define MXCSR_RESERVED_BITS 0xfffc0000
#else
#define SAVED_STACK_POINTER offsetof(ucontext_t, uc_mcontext.sp)
#define SAVED_CODE_POINTER offsetof(ucontext_t, uc_mcontext.pc)
#define DESCRIPTOR_OFFSET MAX_DESCRIPTOR_SIZE
#endif

/* Should several pairs of words fit, the smallest range is the safest. */
struct address_range thread_stack_recorded(const struct memory *memory,
					   const struct process_files *files,
					   struct address_range descriptor)
{
	struct address_range locals = process_files_thread_locals(files, descriptor.end);
	uint64_t max_end = MAX(locals.end, descriptor.end) + MAX_PADDING, start, size;
	struct address_range stack = { 0 };

	for (uint64_t at = descriptor.start; at + WORD < descriptor.end; at += WORD) {
		if (!memory_word(memory, at, &start) || !memory_word(memory, at + WORD, &size))
			continue;
		if (start > stack.start && start < descriptor.start &&
		    descriptor.start - start >= MIN_STACK_SIZE && size <= max_end - start &&
		    start + size >= at + 2 * WORD)
			stack = (struct address_range){ start, start + size };
	}
	return stack;
}

struct address_range thread_stack_find(struct memory_image *copy, const struct process_files *files,
				       const struct thread_regs *thread)
{
	const struct region *region = memory_image_region(copy, thread->stack_pointer);
	uint64_t descriptor = thread->thread_pointer - DESCRIPTOR_OFFSET;
	struct memory memory = memory_image_memory(copy);
	struct address_range stack = { 0 };

	if (thread->thread_pointer > MAX_DESCRIPTOR_SIZE)
		stack = thread_stack_recorded(
			&memory, files,
			(struct address_range){ descriptor, descriptor + MAX_DESCRIPTOR_SIZE });
	/* A thread's stack may itself be an array in a frame of the first thread. */
	if (range_holds(stack, thread->stack_pointer) || !region ||
	    !(region->traits & REGION_STACK))
		return stack;
	return (struct address_range){ region->start, region->end };
}

/*
 * The kernel puts a context on the signal stack, which has that stack's bounds and the interrupted
 * registers. Returns the stack pointer among those, or 0 if there is no such context here.
 */
static uint64_t interrupted_at(const struct memory *memory, struct address_range stack,
			       uint64_t context, uint64_t stack_pointer)
{
	uint64_t start, size, link, saved;

	if (!memory_word(memory, context + offsetof(ucontext_t, uc_stack.ss_sp), &start) ||
	    start < stack.start || start > stack_pointer ||
	    !memory_word(memory, context + offsetof(ucontext_t, uc_stack.ss_size), &size) ||
	    size > stack.end - start || context + SAVED_STACK_POINTER >= start + size ||
	    !memory_word(memory, context + offsetof(ucontext_t, uc_link), &link) || link ||
	    !memory_word(memory, context + SAVED_STACK_POINTER, &saved))
		return 0;
	return saved <= start ? saved : 0;
}

uint64_t thread_stack_lowest_frame(const struct memory *memory, struct address_range stack,
				   uint64_t stack_pointer)
{
	uint64_t lowest = stack_pointer, from = stack_pointer & -WORD;
	struct extent extent;

	if (!range_holds(stack, stack_pointer))
		return stack_pointer;
	while (memory_next(memory, &from, stack.end, &extent)) {
		for (uint64_t at = extent.start; at < extent.end; at += WORD) {
			uint64_t saved = interrupted_at(memory, stack, at, stack_pointer);

			if (range_holds(stack, saved))
				lowest = MIN(lowest, saved);
		}
	}
	return lowest;
}

/*
 * On x86-64 a context is found by a pointer into itself, which any frame may have by chance. A real
 * one has the floating-point control words there, whose reserved bits are fixed.
 */
static bool has_control_words(const struct memory *memory UNUSED, uint64_t context UNUSED)
{
#if defined(__x86_64__)
	uint64_t x87, sse;

	return memory_word(memory, context + offsetof(ucontext_t, __fpregs_mem.cwd), &x87) &&
	       memory_word(memory, context + offsetof(ucontext_t, __fpregs_mem.mxcsr), &sse) &&
	       (x87 & X87_RESERVED_BITS) == X87_RESERVED_ONES && !(sse & MXCSR_RESERVED_BITS);
#else
	return true;
#endif
}

bool thread_context_is_real(const struct memory *memory, const struct process_files *files,
			    uint64_t context)
{
	uint64_t code;

	return has_control_words(memory, context) &&
	       memory_word(memory, context + SAVED_CODE_POINTER, &code) &&
	       process_files_at(files, code & arch_native()->code_mask);
}
