/*
 * Replaces the first instructions of an x86-64 function by a jump, and moves them to a trampoline.
 * This only computes bytes; it touches no process.
 */
#pragma once

#include "code_file.h"

#define PATCH_SIZE 5
#define TRAMPOLINE_SIZE 56

struct entry_patch {
	uint8_t length; /* of the instructions that move; under PATCH_SIZE if padding follows */
	uint8_t code[PATCH_SIZE - 1 + ARCH_MAX_CODE]; /* as the file has it */
};

struct trampoline {
	uint8_t code[TRAMPOLINE_SIZE];
	/* Where the instruction that was this far into the function starts; 0 if none started. */
	uint8_t offsets[PATCH_SIZE];
};

/* Returns NULL; or why this function cannot be patched, as in "its entry ...". */
const char *entry_patch_plan(struct code_file *file, const struct code_function *function,
			     struct entry_patch *patch);

/*
 * Makes code that does at `address` what the function at `entry` did. False if an instruction
 * cannot be moved, or not that far.
 */
bool entry_patch_move(const struct entry_patch *patch, uint64_t entry, uint64_t address,
		      struct trampoline *trampoline);

/* False if the target is out of reach. */
bool entry_patch_jump(uint64_t address, uint64_t target, uint8_t jump[PATCH_SIZE]);
