// SPDX-License-Identifier: GPL-2.0
/* Evaluates the few DWARF expressions that compilers put in unwind tables. */
#include "unwind_row.h"

#include <dwarf.h>

static uint8_t base_of(uint64_t dwarf_number)
{
	return dwarf_number < ARCH_REGISTERS ? (uint8_t)dwarf_number : ROW_UNKNOWN;
}

/* `stored` says that the expression gives the address of the value, unless it says otherwise. */
static struct unwind_location location_of(const Dwarf_Op *ops, size_t count, bool stored)
{
	struct unwind_location location = { 0, ROW_UNKNOWN, stored };
	int loads = stored;
	int64_t offset = 0;

	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (op->atom == DW_OP_call_frame_cfa) {
			location.base = ROW_CFA;
		} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
			location.base = base_of(op->atom - DW_OP_breg0);
			offset = (int64_t)op->number;
		} else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
			location.base = base_of(op->number);
			offset = op->atom == DW_OP_bregx ? (int64_t)op->number2 : 0;
			loads -= op->atom == DW_OP_regx;
		} else if (op->atom == DW_OP_plus_uconst && loads == stored) {
			offset = (int64_t)((uint64_t)offset + op->number);
		} else if (op->atom == DW_OP_deref || op->atom == DW_OP_stack_value) {
			loads += op->atom == DW_OP_deref ? 1 : -1;
		} else {
			return (struct unwind_location){ .base = ROW_UNKNOWN };
		}
	}
	location.offset = (int32_t)offset;
	location.stored = loads;
	if (location.offset != offset || location.stored != loads)
		location.base = ROW_UNKNOWN;
	return location;
}

struct unwind_location unwind_row_cfa(Dwarf_Frame *row)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(row, &ops, &count))
		return (struct unwind_location){ .base = ROW_UNKNOWN };
	return location_of(ops, count, false);
}

struct unwind_location unwind_row_register(Dwarf_Frame *row, int dwarf_number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(row, dwarf_number, room, &ops, &count))
		return (struct unwind_location){ .base = ROW_UNKNOWN };
	if (!count)
		return (struct unwind_location){ .base = ops ? ROW_UNDEFINED : ROW_SAME };
	return location_of(ops, count, true);
}
