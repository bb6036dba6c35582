/* SPDX-License-Identifier: GPL-2.0 */
/* Finds where probes may go in a function, as far as its instructions prove it. */
#pragma once

#include "elf/elf_file.h"

#define MAX_PROBE_POINTS 64

/* Each call passes this place once, with the stack and the return address as on entry. */
struct probe_point {
	uint64_t address;
	bool emulated;
	int8_t arguments[ARCH_ARGUMENTS]; /* the registers that hold them there */
};

struct probe_points {
	uint64_t addresses[MAX_PROBE_POINTS];
	size_t count;
};

/*
 * Returns the first instruction that the kernel emulates, if the arguments in the mask `wanted`
 * last until there. Otherwise it returns the function's first instruction.
 */
struct probe_point probe_points_find_entry(struct elf_file *file,
					   const struct code_function *function,
					   unsigned int wanted);

/*
 * Finds a function's return instructions, and those of its tail calls. Returns false if some may be
 * missing.
 */
bool probe_points_find_exits(struct elf_file *file, const struct code_function *function,
			     struct probe_points *exits);

/*
 * Returns the lowest address, from a function's entry on, that its direct jumps lead to, or
 * UINT64_MAX. A jump to the entry from another function is a call, and does not count.
 */
uint64_t probe_points_first_target(struct elf_file *file, const struct code_function *function);

/* Finds the functions that an ifunc chooses among. Returns false if that cannot be told. */
bool probe_points_find_choices(struct elf_file *file, const struct code_function *resolver,
			       struct probe_points *choices);
