/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Puts a jump into the start of an x86-64 function, and moves the instructions there to a
 * trampoline. This only computes bytes; it touches no process.
 *
 * Any tool may put a uprobe on the entry. The kernel then runs the first instruction as the file
 * has it, and writes its first byte back at the end. So that instruction stays, and the code that
 * the jump leads to takes its effect back. One that leaves the function keeps its first byte.
 */
#pragma once

#include "elf/elf_file.h"

#define PATCH_SIZE 5U
#define TRAMPOLINE_SIZE 56
#define UNDO_SIZE 8
#define OPCODE_BREAKPOINT 0xcc

enum patch_form {
	PATCH_AFTER_FIRST,
	/* With these, a call that hits a uprobe passes the patch by. */
	PATCH_IN_PLACE, /* The patch replaces a long jump or a return. */
	/* A short jump is made to lead to ours, in the padding behind it. */
	PATCH_AFTER_SHORT_JUMP,
	/* A jump through a slot gets another slot. The patch starts at its second byte. */
	PATCH_SLOT,
};

struct entry_patch {
	enum patch_form form;
	uint8_t offset; /* of the PATCH_SIZE bytes that are written, from the entry */
	uint8_t first, length; /* the instructions from `first` up to `length` are moved */
	uint8_t code[2 * ARCH_MAX_CODE + PATCH_SIZE]; /* from the entry on, as the file has it */
	uint8_t undo[UNDO_SIZE], undo_length; /* takes the first instruction back */
};

struct trampoline {
	uint8_t code[TRAMPOLINE_SIZE];
	/*
	 * For each byte of the patch, this tells where the instruction that started there is now,
	 * or is 0 if none started there.
	 */
	uint8_t offsets[PATCH_SIZE];
};

/*
 * Returns NULL, or else why this function cannot be patched, as in "its entry ...". The arguments
 * in the mask `wanted` reach the hook as they were passed. The hook must pass the first four on
 * unchanged.
 */
const char *entry_patch_plan(struct elf_file *file, const struct code_function *function,
			     unsigned int wanted, struct entry_patch *patch);

/*
 * Makes code that does at `address` what the function at `entry` did. Returns false if an
 * instruction cannot be moved, or not that far.
 */
bool entry_patch_move(const struct entry_patch *patch, uint64_t entry, uint64_t address,
		      struct trampoline *trampoline);

/*
 * Makes the bytes to write at the patch's offset. They lead to `target`, or under PATCH_SLOT to the
 * address that is stored there. Returns false if that is out of reach.
 */
bool entry_patch_bytes(const struct entry_patch *patch, uint64_t entry, uint64_t target,
		       uint8_t bytes[PATCH_SIZE]);

/* Returns the `target` of a patch of any form, whose bytes are at `address`. */
uint64_t entry_patch_target(uint64_t address, const uint8_t bytes[PATCH_SIZE]);
