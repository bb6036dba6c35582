/* SPDX-License-Identifier: GPL-2.0 */
/* Finds where the stack of a thread lies, and how much of it is in use. */
#pragma once

#include "scan/image/memory_image.h"
#include "scan/image/process_files.h"

/* Returns the stack that libc has recorded in a thread's descriptor, or an empty range. */
struct address_range thread_stack_recorded(const struct memory *memory,
					   const struct process_files *files,
					   struct address_range descriptor);

/*
 * Returns the stack that a thread was started on. The range is empty if that is unknown, and may be
 * empty if the thread now runs on another stack.
 */
struct address_range thread_stack_find(struct memory_image *copy, const struct process_files *files,
				       const struct thread_regs *thread);

/*
 * A signal stack may be an array in a frame of the thread's own. The frames that the signal has
 * interrupted then lie below the stack pointer. Returns where the live frames begin.
 */
uint64_t thread_stack_lowest_frame(const struct memory *memory, struct address_range stack,
				   uint64_t stack_pointer);

/* Confirms what looks like a ucontext_t. Among other things, it must go on in a loaded file. */
bool thread_context_is_real(const struct memory *memory, const struct process_files *files,
			    uint64_t context);
