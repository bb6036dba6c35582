/*
 * An ELF file as the tracing thread reads it: functions, instructions and unwind tables.
 * Addresses are the file's own. It is read and never mapped, since it may be truncated meanwhile.
 */
#pragma once

#include <elfutils/libdw.h>

#include "arch/arch.h"
#include "debug_file.h"
#include "elf_file.h"

struct code_file {
	int fd; /* borrowed */
	Elf *elf;
	const struct arch *arch;
	struct elf_summary summary;
	Dwarf_CFI *cfi;
	bool cfi_tried;
};

struct code_function {
	uint64_t address, size;
	bool indirect; /* an ifunc: this code only chooses the real one */
};

/* Fails with -ENOEXEC unless it is a 64-bit ELF file for this processor. */
int code_file_open(struct code_file *file, int fd, const struct arch *arch);
void code_file_close(struct code_file *file);

/* The name comes without its version. A result other than 0 ends the walk. */
typedef int code_function_visitor(void *context, const char *name,
				  const struct code_function *function);

/*
 * Visits the functions that it defines, some of them twice. With `places`, a stripped file's
 * debug file is read too; `path` and `root` are then as in struct debug_wanted.
 */
int code_file_visit(struct code_file *file, const struct debug_places *places, const char *path,
		    int root, code_function_visitor *visit, void *context);

/* Where a probe on this address goes. False unless it lies in code. */
bool code_file_offset(const struct code_file *file, uint64_t address, uint64_t *offset);
bool code_file_decode(const struct code_file *file, uint64_t address,
		      struct instruction *instruction);
/* The function of this file that the loader would put in a slot of the GOT; or 0. */
uint64_t code_file_slot(const struct code_file *file, uint64_t slot);
/* The row of the unwind table, which the caller frees; or NULL. */
Dwarf_Frame *code_file_frame(struct code_file *file, uint64_t address);

bool code_file_is_go(const struct code_file *file);
bool code_file_has_section(const struct code_file *file, const char *name);
/* The address of a section that is loaded; or 0. */
uint64_t code_file_section(const struct code_file *file, const char *name, uint64_t *size);
/* Whether its constants include these bytes, or this text. */
bool code_file_has_constant(const struct code_file *file, const void *bytes, size_t size);
bool code_file_mentions(const struct code_file *file, const char *text);
/* The path of its dynamic loader, which lives as long as the file; or NULL. */
const char *code_file_loader(const struct code_file *file);
