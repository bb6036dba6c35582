/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Describes all that uprobes and unwinding need to know of a processor. Both tables are always
 * compiled, so that either can be tested anywhere.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARCH_REGISTERS 32
#define ARCH_ARGUMENTS 6
#define ARCH_MAX_CODE 16 /* A decoder looks at no more bytes than this. */
#define NO_REGISTER (-1)

enum flow {
	FLOW_NEXT,
	FLOW_BRANCH, /* It goes to `target`, or on to the next instruction. */
	FLOW_JUMP, /* to `target` */
	FLOW_SLOT, /* to the address that is stored at `target` */
	FLOW_COMPUTED, /* to an address in a register or in memory */
	FLOW_CALL,
	FLOW_RETURN,
	FLOW_TRAP,
};

/* Registers are numbered as instructions encode them. */
struct instruction {
	uint8_t length;
	enum flow flow;
	uint64_t target; /* with FLOW_NEXT, an address that it puts in a register; or 0 */
	uint8_t relative_at; /* where the 32 bits of an operand relative to the pc lie; or 0 */
	bool emulated; /* Every kernel emulates it, so a probe on it needs no single step. */
	/* It changes the flags and `written` at most: no memory, stack pointer or link register. */
	bool plain;
	int8_t written;
	int8_t copied; /* what `written` becomes an exact copy of */

	/* These are for x86-64 only. They say how its effect can be taken back, or had again. */
	bool repeats; /* running it twice is the same as running it once */
	bool extends; /* it only widens the lower half of `written` */
	bool keeps_flags;
	int32_t added; /* all that it does to `written`, which may be the stack pointer; or 0 */
};

/*
 * A sample carries these registers. They are enough to unwind, and to learn what a call returned.
 */
enum unwind_reg {
	UNWIND_SP,
	UNWIND_FP,
	UNWIND_BASE, /* the other register that frames are found by */
	UNWIND_LINK, /* where unwind tables keep the return address */
	UNWIND_RESTORED_REGS,
	UNWIND_PC = UNWIND_RESTORED_REGS,
	UNWIND_RESULT,
	UNWIND_REGS
};

struct arch {
	int machine; /* as ELF has it */
	/* Returns false if the bytes are no instruction that we know. */
	bool (*decode)(const uint8_t *code, size_t size, uint64_t address,
		       struct instruction *instruction);

	/* These are in the syntax of probe definitions. */
	const char *register_names[ARCH_REGISTERS];
	const char *stack_pointer, *result;
	const char *return_address; /* on entry to a function */

	int8_t arguments[ARCH_ARGUMENTS];
	uint8_t perf_numbers[UNWIND_REGS];
	uint8_t dwarf_numbers[UNWIND_RESTORED_REGS];
	uint32_t callee_saved; /* a bit for the DWARF number of each general register */
	uint8_t first_saved_vector, saved_vectors; /* the callee-saved vector registers */
	/* These index struct user_regs_struct by words. The table goes by DWARF numbers. */
	uint8_t ptrace_words[ARCH_REGISTERS], ptrace_pc;
	uint8_t pushed_by_call; /* bytes */
	uint64_t code_mask; /* strips pointer authentication from a return address */
};

extern const struct arch arch_x86_64, arch_arm64;

/* Takes the number that ELF has for a processor. Returns NULL if we have no table for it. */
static inline const struct arch *arch_of_machine(int machine)
{
	if (machine == arch_x86_64.machine)
		return &arch_x86_64;
	return machine == arch_arm64.machine ? &arch_arm64 : NULL;
}

/* Returns NULL on a processor that has no table. */
static inline const struct arch *arch_native(void)
{
#if defined(__x86_64__)
	return &arch_x86_64;
#elif defined(__aarch64__)
	return &arch_arm64;
#else
	return NULL;
#endif
}
