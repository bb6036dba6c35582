/* SPDX-License-Identifier: GPL-2.0 */
/* Reduces the rules in a row of an unwind table to a base and an offset. */
#pragma once

#include <elfutils/libdw.h>

#include "arch/arch.h"

/* A base is one of these, or else the DWARF number of a general register. */
enum {
	ROW_CFA = ARCH_REGISTERS, /* the stack pointer of the caller */
	ROW_UNKNOWN, /* The rule is one that we cannot reduce. */
	ROW_SAME, /* The function has left the register alone. */
	/* libdw says this of some registers that a function has only left alone, too. */
	ROW_UNDEFINED,
};

/* The value is the base plus the offset, or what is stored at that address. */
struct unwind_location {
	int32_t offset;
	uint8_t base;
	bool stored;
};

struct unwind_location unwind_row_cfa(Dwarf_Frame *row);
/* Tells where the caller's value of a register is. */
struct unwind_location unwind_row_register(Dwarf_Frame *row, int dwarf_number);

static inline bool unwind_is_untouched(struct unwind_location location)
{
	return location.base == ROW_SAME || location.base == ROW_UNDEFINED;
}
