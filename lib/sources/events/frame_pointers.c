// SPDX-License-Identifier: GPL-2.0
/* Reads from the unwind tables what each function does with the frame pointer. */
#include "frame_pointers.h"

#include <stdlib.h>

#include "code/unwind_row.h"

enum frame_pointer_use {
	FP_KEPT, /* it points to the function's frame; also assumed of code with no table */
	FP_UNTOUCHED, /* it has the value that it had in the caller */
	FP_REUSED, /* it is an ordinary register here */
};

static enum frame_pointer_use use_in_row(const struct arch *arch, Dwarf_Frame *row)
{
	uint8_t number = arch->dwarf_numbers[UNWIND_FP];

	if (unwind_row_cfa(row).base == number)
		return FP_KEPT;
	if (unwind_is_untouched(unwind_row_register(row, number)))
		return FP_UNTOUCHED;
	/* With a link register, tables go by the stack pointer even where a frame is kept. */
	return arch->pushed_by_call ? FP_REUSED : FP_KEPT;
}

static enum frame_pointer_use use_at(const struct mappings *mappings, uint64_t address)
{
	struct mapped_code code;
	enum frame_pointer_use use;
	Dwarf_Frame *row;

	if (!mappings_code(mappings, address, &code))
		return FP_KEPT;
	row = elf_file_frame(code.file, address - code.bias);
	use = row ? use_in_row(code.file->arch, row) : FP_KEPT;
	free(row);
	return use;
}

/*
 * A system call's wrapper leaves the register alone even in a program that keeps frame pointers.
 * The next address is then believed only if its own function keeps one.
 */
size_t frame_pointers_trusted(const struct mappings *mappings, const uint64_t *addresses,
			      size_t count)
{
	enum frame_pointer_use callee = FP_KEPT;
	size_t trusted = 0;

	while (trusted < count && callee != FP_REUSED &&
	       mappings_contain(mappings, addresses[trusted])) {
		enum frame_pointer_use use = use_at(mappings, addresses[trusted] - (trusted > 0));

		if (callee == FP_UNTOUCHED && use != FP_KEPT)
			break;
		callee = use;
		trusted++;
	}
	return trusted;
}
