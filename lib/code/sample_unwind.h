/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Unwinds a copy of a thread's stack by the unwind tables of the files that it had mapped, so no
 * frame pointers are needed. Code with no table, such as a JIT compiler's, is taken to have them.
 */
#pragma once

#include "arch/arch.h"
#include "symbols/mappings.h"

#define UNWIND_MAX_DEPTH 256

struct unwinder;

/* This describes a thread at some instant. */
struct unwind_state {
	uint64_t registers[UNWIND_REGS];
	const char *stack; /* what lay at the stack pointer */
	size_t stack_size;
	uint64_t stack_address;
	bool after_call; /* the program counter is a return address */
};

/* The innermost frame comes first. The first address is the program counter. */
struct unwound {
	uint32_t depth;
	uint32_t handler_depth; /* the frames up to the first signal frame; 0 if there is none */
	bool finished; /* the outermost frame was reached */
	bool ran_out; /* The copy of the stack was too short. */
	uint64_t addresses[UNWIND_MAX_DEPTH];
	uint64_t stack_pointers[UNWIND_MAX_DEPTH];
};

/*
 * Returns NULL if memory runs out. The unwinder must not outlive the dsos behind the mappings that
 * it is given.
 */
struct unwinder *unwinder_new(const struct arch *arch);
void unwinder_free(struct unwinder *unwinder);

/* These give the registers that perf must sample, and the state that such a sample describes. */
uint64_t unwind_register_mask(const struct arch *arch);
struct unwind_state unwind_state_of(const struct arch *arch, const uint64_t *sampled,
				    const char *stack, size_t stack_size);

/* Returns false if that word is not in the copy. */
bool unwind_state_read(const struct unwind_state *state, uint64_t address, uint64_t *word);
/* Takes a thread from a function's first or last instruction to its caller. */
bool unwind_state_return(const struct arch *arch, struct unwind_state *state);

void unwinder_walk(struct unwinder *unwinder, const struct mappings *mappings,
		   const struct unwind_state *state, struct unwound *result);
