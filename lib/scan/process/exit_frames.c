// SPDX-License-Identifier: GPL-2.0
/*
 * exit() runs where the program's last calls ran, and its frames have slots that it never writes.
 * They cannot simply be cut off, since they also hold the registers that the program still owns.
 * So the thread is unwound through them, with every callee-saved register. Arrays of registers
 * go by DWARF numbers here.
 */
#include "exit_frames.h"

#include <stdlib.h>
#include <string.h>
#include <sys/user.h>

#include "code/unwind_row.h"
#include "util/base.h"
#include "util/units.h"

#define MAX_FRAMES 16
#define MAX_FRAMES_SIZE (64 * KIB)

static int add_if_exit(void *context, const char *name, const struct code_function *function)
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
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return range_list_add(context, function->address,
					      function->address + function->size);
	}
	return 0;
}

/* Returns 1 if the code is part of an exit, 0 if not, or a negative errno. */
static int is_exit_code(struct loaded_file *file, uint64_t address)
{
	struct range_list *list = &file->exit_code;

	if (!file->exit_code_is_known &&
	    elf_file_visit_functions(file->code, NULL, NULL, -1, add_if_exit, list))
		return -ENOMEM;
	file->exit_code_is_known = true;
	for (size_t i = 0; i < list->count; i++) {
		if (range_holds(list->ranges[i], address))
			return 1;
	}
	return 0;
}

/* Returns false if the frame has a rule that is unusual. */
static bool unwind_frame(const struct memory *memory, Dwarf_Frame *row, uint64_t *registers)
{
	const struct arch *arch = arch_native();
	struct unwind_location location = unwind_row_cfa(row);
	uint64_t cfa;

	if (location.base >= ARCH_REGISTERS || location.stored)
		return false;
	cfa = registers[location.base] + (uint64_t)(int64_t)location.offset;
	registers[arch->dwarf_numbers[UNWIND_SP]] = cfa;
	for (int i = 0; i < ARCH_REGISTERS; i++) {
		if (!(arch->callee_saved >> i & 1) && i != arch->dwarf_numbers[UNWIND_LINK])
			continue;
		location = unwind_row_register(row, i);
		if (!unwind_is_untouched(location) &&
		    (location.base != ROW_CFA || !location.stored ||
		     !memory_word(memory, cfa + (uint64_t)(int64_t)location.offset, &registers[i])))
			return false;
	}
	/* We do not restore vector registers, so a frame that saves one has to stay. */
	for (int i = 0; i < arch->saved_vectors; i++) {
		if (!unwind_is_untouched(unwind_row_register(row, arch->first_saved_vector + i)))
			return false;
	}
	return true;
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

int exit_frames_remove(struct memory_image *copy, const struct process_files *files,
		       struct thread_regs *thread)
{
	uint64_t registers[ARCH_REGISTERS] = { 0 }, caller[ARCH_REGISTERS] = { 0 }, address;
	struct memory memory = memory_image_memory(copy);
	uint64_t general[sizeof(struct user_regs_struct) / sizeof(uint64_t)];
	const struct arch *arch = arch_native();
	int sp = arch->dwarf_numbers[UNWIND_SP];
	bool in_hook = true;

	memcpy(general, thread->bytes, sizeof(general));
	for (int i = 0; i < ARCH_REGISTERS; i++)
		registers[i] = general[arch->ptrace_words[i]];
	address = general[arch->ptrace_pc];
	registers[sp] = thread->stack_pointer;
	for (int depth = 0; depth < MAX_FRAMES; depth++) {
		/* A call or a system call may be the last instruction of its function. */
		const struct process_file *in = process_files_at(files, --address);
		Dwarf_Frame *frame;
		bool unwound;
		int is_exit;

		if (!in)
			break;
		/* An injected hook runs before _exit() has a frame of its own. */
		in_hook &= in->file->role == FILE_AGENT;
		is_exit = in_hook ? 1 : is_exit_code(in->file, address - in->bias);
		if (is_exit < 0)
			return is_exit;
		if (!is_exit && in->file->role != FILE_LIBC && in->file->role != FILE_AGENT)
			break;
		frame = elf_file_frame(in->file->code, address - in->bias);
		unwound = frame && unwind_frame(&memory, frame, registers);
		free(frame);
		if (!unwound || registers[sp] - thread->stack_pointer > MAX_FRAMES_SIZE)
			break;
		if (is_exit)
			memcpy(caller, registers, sizeof(caller));
		address = registers[arch->dwarf_numbers[UNWIND_LINK]] & arch->code_mask;
	}
	if (caller[sp])
		return_to(copy, thread, caller);
	return 0;
}
