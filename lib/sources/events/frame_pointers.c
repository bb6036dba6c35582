/* Reads from the unwind tables what each function does with the frame pointer. */
#include "frame_pointers.h"

#include <dwarf.h>
#include <stdlib.h>

#include "elf/code_file.h"

enum frame_pointer_use {
	FP_KEPT, /* it points to the function's frame; also assumed of code with no table */
	FP_UNTOUCHED, /* it has the value that it had in the caller */
	FP_REUSED, /* it is an ordinary register here */
};

static void free_file(void *file)
{
	code_file_close(file);
	free(file);
}

void frame_pointers_release(struct frame_pointers *pointers)
{
	hashmap_clear(&pointers->files, free_file);
}

static struct code_file *file_of(struct frame_pointers *pointers, const struct mapped_code *code)
{
	struct code_file *file = hashmap_get(&pointers->files, (uintptr_t)code->module);

	if (!file) {
		file = calloc(1, sizeof(*file));
		if (!file || hashmap_put(&pointers->files, (uintptr_t)code->module, file)) {
			free(file);
			return NULL;
		}
		code_file_open(file, code->fd, arch_native());
	}
	return file->elf ? file : NULL;
}

static enum frame_pointer_use use_in_row(const struct arch *arch, Dwarf_Frame *row)
{
	unsigned int number = arch->dwarf_numbers[UNWIND_FP];
	Dwarf_Op room[3], *ops;
	size_t count;

	if (!dwarf_frame_cfa(row, &ops, &count) && count &&
	    (ops->atom == DW_OP_bregx ? ops->number == number : ops->atom == DW_OP_breg0 + number))
		return FP_KEPT;
	if (dwarf_frame_register(row, (int)number, room, &ops, &count) || !count)
		return FP_UNTOUCHED;
	/* With a link register, tables go by the stack pointer even where a frame is kept. */
	return arch->pushed_by_call ? FP_REUSED : FP_KEPT;
}

static enum frame_pointer_use use_at(struct frame_pointers *pointers,
				     const struct mappings *mappings, uint64_t address)
{
	struct mapped_code code;
	struct code_file *file = arch_native() && mappings_code(mappings, address, &code) ?
					 file_of(pointers, &code) :
					 NULL;
	Dwarf_Frame *row = file ? code_file_frame(file, address - code.bias) : NULL;
	enum frame_pointer_use use = row ? use_in_row(file->arch, row) : FP_KEPT;

	free(row);
	return use;
}

/*
 * A system call's wrapper leaves the register alone even in a program that keeps frame pointers.
 * The next address is then believed only if its own function keeps one.
 */
size_t frame_pointers_trusted(struct frame_pointers *pointers, const struct mappings *mappings,
			      const uint64_t *addresses, size_t count)
{
	enum frame_pointer_use callee = FP_KEPT;
	size_t trusted = 0;

	while (trusted < count && callee != FP_REUSED &&
	       mappings_contain(mappings, addresses[trusted])) {
		enum frame_pointer_use use =
			use_at(pointers, mappings, addresses[trusted] - (trusted > 0));

		if (callee == FP_UNTOUCHED && use != FP_KEPT)
			break;
		callee = use;
		trusted++;
	}
	return trusted;
}
