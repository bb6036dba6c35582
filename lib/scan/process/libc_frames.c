// SPDX-License-Identifier: GPL-2.0
/* Unwinds a thread with every callee-saved register. Arrays of registers go by DWARF numbers. */
#include "libc_frames.h"

#include <stdlib.h>
#include <string.h>
#include <sys/user.h>

#include "code/unwind_row.h"
#include "util/base.h"
#include "util/units.h"

#define MAX_FRAMES 16
#define MAX_FRAMES_SIZE (64 * KIB)

struct name_search {
	const char *const *names;
	struct range_list *found;
};

static int add_if_named(void *context, const char *name, const struct code_function *function)
{
	const struct name_search *search = context;

	for (const char *const *wanted = search->names; *wanted; wanted++) {
		if (!strcmp(name, *wanted))
			return range_list_add(search->found, function->address,
					      function->address + function->size);
	}
	return 0;
}

int named_code_holds(struct named_code *code, struct elf_file *file, const char *const *names,
		     uint64_t address)
{
	struct name_search search = { names, &code->functions };

	if (!code->is_known &&
	    elf_file_visit_functions(file, NULL, NULL, -1, add_if_named, &search))
		return -ENOMEM;
	code->is_known = true;
	for (size_t i = 0; i < code->functions.count; i++) {
		if (range_holds(code->functions.ranges[i], address))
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

int libc_frames_unwind(struct memory_image *image, const struct thread_regs *thread,
		       uint64_t address, frame_test *is_wanted, void *context,
		       uint64_t caller[ARCH_REGISTERS])
{
	uint64_t general[sizeof(struct user_regs_struct) / sizeof(uint64_t)];
	uint64_t registers[ARCH_REGISTERS] = { 0 };
	struct memory memory = memory_image_memory(image);
	const struct arch *arch = arch_native();
	int sp = arch->dwarf_numbers[UNWIND_SP], found = 0;

	memcpy(general, thread->bytes, sizeof(general));
	for (int i = 0; i < ARCH_REGISTERS; i++)
		registers[i] = general[arch->ptrace_words[i]];
	registers[sp] = thread->stack_pointer;
	for (int depth = 0; depth < MAX_FRAMES; depth++) {
		const struct process_file *in = process_files_at(&image->files, address);
		Dwarf_Frame *frame;
		bool unwound;
		int wanted;

		if (!in)
			break;
		wanted = is_wanted(context, in->file, address - in->bias);
		if (wanted < 0)
			return wanted;
		if (!wanted && in->file->role != FILE_LIBC && in->file->role != FILE_AGENT)
			break;
		frame = elf_file_frame(in->file->code, address - in->bias);
		unwound = frame && unwind_frame(&memory, frame, registers);
		free(frame);
		if (!unwound || registers[sp] - thread->stack_pointer > MAX_FRAMES_SIZE)
			break;
		if (wanted)
			memcpy(caller, registers, sizeof(registers));
		found |= wanted;
		/* A call may be the last instruction of its function. */
		address = (registers[arch->dwarf_numbers[UNWIND_LINK]] & arch->code_mask) - 1;
	}
	return found;
}
