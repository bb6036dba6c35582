/*
 * exit() runs where the program's last calls ran, and its frames have slots that it never writes.
 * They cannot simply be cut off, since they also hold the registers that the program still owns.
 * So the thread is unwound through them, with every callee-saved register.
 */
#include "exit_frames.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/user.h>

#include "util/base.h"
#include "util/units.h"

#define MAX_FRAMES 16
#define MAX_FRAMES_SIZE (64 * KIB)

/* Registers have their DWARF numbers here. */
#define REGISTERS 32

#if defined(__x86_64__)

#define STACK_POINTER 7
#define RETURN_ADDRESS 16
#define CALLEE_SAVED (1U << 3 | 1U << 6 | 0xfU << 12)

static uint64_t load_registers(const struct user_regs_struct *general, uint64_t *registers)
{
	registers[3] = general->rbx;
	registers[6] = general->rbp;
	registers[12] = general->r12;
	registers[13] = general->r13;
	registers[14] = general->r14;
	registers[15] = general->r15;
	return general->rip;
}

#else

#define STACK_POINTER 31
#define RETURN_ADDRESS 30
#define CALLEE_SAVED (0x7ffU << 19)
/* d8 to d15, which are not restored: a frame that saves one stays. */
#define FIRST_SAVED_VECTOR 72
#define SAVED_VECTORS 8

static uint64_t load_registers(const struct user_regs_struct *general, uint64_t *registers)
{
	memcpy(registers, general->regs, sizeof(general->regs));
	return general->pc;
}

#endif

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

/* 1 if the code is part of an exit, 0 if not, or a negative errno. */
static int is_exit_code(struct loaded_file *file, uint64_t address)
{
	struct range_list *list = &file->exit_code;

	if (!file->exit_code_is_known &&
	    code_file_visit(&file->code, NULL, NULL, -1, add_if_exit, list))
		return -ENOMEM;
	file->exit_code_is_known = true;
	for (size_t i = 0; i < list->count; i++) {
		if (range_holds(list->ranges[i], address))
			return 1;
	}
	return 0;
}

/* Leaves a register that the frame has not saved as it is. False if the rule is an unusual one. */
static bool restore_register(const struct memory *memory, Dwarf_Frame *frame, int number,
			     uint64_t cfa, uint64_t *value)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count))
		return false;
	return !count || (value && count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
			  ops[1].atom == DW_OP_plus_uconst &&
			  memory_word(memory, cfa + ops[1].number, value));
}

static bool unwind_frame(const struct memory *memory, Dwarf_Frame *frame, uint64_t *registers)
{
	bool known = true;
	Dwarf_Op *ops;
	size_t count;
	uint64_t cfa;

	if (!frame || dwarf_frame_cfa(frame, &ops, &count) || count != 1 ||
	    ops->atom != DW_OP_bregx || ops->number >= REGISTERS)
		return false;
	cfa = registers[ops->number] + ops->number2;
	registers[STACK_POINTER] = cfa;
	for (int i = 0; known && i < REGISTERS; i++) {
		if (CALLEE_SAVED >> i & 1 || i == RETURN_ADDRESS)
			known = restore_register(memory, frame, i, cfa, &registers[i]);
	}
#ifdef SAVED_VECTORS
	for (int i = 0; known && i < SAVED_VECTORS; i++)
		known = restore_register(memory, frame, FIRST_SAVED_VECTOR + i, cfa, NULL);
#endif
	return known;
}

/* The stack pointer and the callee-saved registers take the place of all general ones. */
static void return_to(struct memory_image *copy, struct thread_regs *thread,
		      const uint64_t *registers)
{
	unsigned char *next = thread->bytes;

	memory_image_blank(copy, thread->stack_pointer - RED_ZONE, registers[STACK_POINTER]);
	memset(thread->bytes, 0, sizeof(struct user_regs_struct));
	for (int i = 0; i < REGISTERS; i++) {
		if (CALLEE_SAVED >> i & 1 || i == STACK_POINTER)
			next = mempcpy(next, &registers[i], sizeof(*registers));
	}
}

int exit_frames_remove(struct memory_image *copy, const struct process_files *files,
		       struct thread_regs *thread)
{
	uint64_t registers[REGISTERS] = { 0 }, caller[REGISTERS] = { 0 }, address;
	struct memory memory = memory_image_memory(copy);
	struct user_regs_struct general;
	bool in_hook = true;

	memcpy(&general, thread->bytes, sizeof(general));
	address = load_registers(&general, registers);
	registers[STACK_POINTER] = thread->stack_pointer;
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
		frame = code_file_frame(&in->file->code, address - in->bias);
		unwound = unwind_frame(&memory, frame, registers);
		free(frame);
		if (!unwound || registers[STACK_POINTER] - thread->stack_pointer > MAX_FRAMES_SIZE)
			break;
		if (is_exit)
			memcpy(caller, registers, sizeof(caller));
		address = registers[RETURN_ADDRESS] & arch_native()->code_mask;
	}
	if (caller[STACK_POINTER])
		return_to(copy, thread, caller);
	return 0;
}
