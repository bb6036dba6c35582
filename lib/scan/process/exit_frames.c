// SPDX-License-Identifier: GPL-2.0
/* exit() runs where the program's last calls ran, so its frames have their stale pointers. */
#include "exit_frames.h"

#include <string.h>
#include <sys/user.h>

#include "libc_frames.h"

static int is_exit_code(void *context, struct loaded_file *file, uint64_t address)
{
	/* The frames of the last two are on the way only once main() has returned. */
	static const char *const names[] = {
		"exit",
		"_exit",
		"_Exit",
		"quick_exit",
		"__run_exit_handlers",
		"__libc_start_call_main",
		"__libc_start_main",
		NULL,
	};
	bool *in_hook = context;

	/* An injected hook runs before _exit() has a frame of its own. */
	*in_hook &= file->role == FILE_AGENT;
	return *in_hook ? 1 : named_code_holds(&file->exit_code, file->code, names, address);
}

/* The stack pointer and the callee-saved registers take the place of all general ones. */
static void return_to(struct memory_image *copy, struct thread_regs *thread,
		      const uint64_t *registers)
{
	const struct arch *arch = arch_native();
	int sp = arch->dwarf_numbers[UNWIND_SP];
	unsigned char *next = thread->bytes;

	memory_image_blank(copy, thread->stack_pointer - RED_ZONE, registers[sp]);
	memset(thread->bytes, 0, sizeof(struct user_regs_struct));
	for (int i = 0; i < ARCH_REGISTERS; i++) {
		if (arch->callee_saved >> i & 1 || i == sp)
			next = mempcpy(next, &registers[i], sizeof(*registers));
	}
}

int exit_frames_remove(struct memory_image *copy, struct thread_regs *thread)
{
	uint64_t caller[ARCH_REGISTERS], address;
	bool in_hook = true;
	int found;

	memcpy(&address, thread->bytes + arch_native()->ptrace_pc * sizeof(address),
	       sizeof(address));
	/* A system call may be the last instruction of its function. */
	found = libc_frames_unwind(copy, thread, address - 1, is_exit_code, &in_hook, caller);
	if (found <= 0)
		return found;
	return_to(copy, thread, caller);
	return 0;
}
