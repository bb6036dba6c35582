/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds a thread's state as it was when the program called some function of libc. The frames since
 * then have slots that were never written, with stale pointers. They cannot simply be cut off,
 * since they also hold the registers that the program still owns.
 */
#pragma once

#include "arch/arch.h"
#include "scan/image/memory_image.h"

/* Returns 1 if the code is of a wanted function, 0 if not, or a negative errno. */
typedef int frame_test(void *context, struct loaded_file *file, uint64_t address);

/* Works as a frame_test does. The names end with NULL, and `code` keeps where they are. */
int named_code_holds(struct named_code *code, struct elf_file *file, const char *const *names,
		     uint64_t address);

/*
 * Unwinds through libc and the agent, beginning with the instruction at `address`. Gives the stack
 * pointer and the callee-saved registers of the caller of the outermost wanted function, by their
 * DWARF numbers. Returns 1 if there is one, 0 if not, or a negative errno.
 */
int libc_frames_unwind(struct memory_image *image, const struct thread_regs *thread,
		       uint64_t address, frame_test *is_wanted, void *context,
		       uint64_t caller[ARCH_REGISTERS]);
