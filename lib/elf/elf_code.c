// SPDX-License-Identifier: GPL-2.0
/* Reads the functions, instructions, unwind tables and constants of an ELF file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "elf_file.h"
#include "util/base.h"

#define MAX_NAME 4096

static int visit_table(const struct elf_file *file, uint32_t table_type,
		       code_function_visitor *visit, void *context)
{
	ELF_FOREACH_SYMBOL(symbol, file, table_type) {
		struct code_function function = { symbol.entry.st_value, symbol.entry.st_size,
						  symbol.type == STT_GNU_IFUNC };
		const char *name = symbol.name;
		char bare[MAX_NAME];
		int result;

		if (symbol.type != STT_FUNC && !function.indirect)
			continue;
		if (strchr(name, '@')) {
			snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(name, "@"), name);
			name = bare;
		}
		result = visit(context, name, &function);
		if (result)
			return result;
	}
	return 0;
}

int elf_file_visit_functions(struct elf_file *file, const struct debug_places *places,
			     const char *path, int root, code_function_visitor *visit,
			     void *context)
{
	int result = visit_table(file, SHT_DYNSYM, visit, context);
	struct elf_file debug = { 0 };

	if (result)
		return result;
	if (!places || elf_file_has_section(file, ".symtab"))
		return visit_table(file, SHT_SYMTAB, visit, context);
	debug.fd = elf_file_find_debug(file, places, path, root);
	if (debug.fd < 0)
		return 0;
	if (!elf_file_begin(&debug))
		result = visit_table(&debug, SHT_SYMTAB, visit, context);
	elf_file_release(&debug);
	close(debug.fd);
	return result;
}

bool elf_file_offset(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	const struct elf_segment *segment = elf_file_segment_at(file, address);

	if (!segment || !segment->executable)
		return false;
	*offset = segment->file_offset + (address - segment->address);
	return true;
}

bool elf_file_decode(const struct elf_file *file, uint64_t address, struct instruction *instruction)
{
	uint8_t code[ARCH_MAX_CODE];
	uint64_t offset;
	ssize_t size;

	if (!elf_file_offset(file, address, &offset))
		return false;
	size = pread(file->fd, code, sizeof(code), (off_t)offset);
	return size > 0 && file->arch->decode(code, (size_t)size, address, instruction);
}

uint64_t elf_file_slot(const struct elf_file *file, uint64_t slot)
{
	static const char *const tables[] = { ".rela.plt", ".rela.dyn" };
	Elf_Data *symbols = elf_file_section_data(file, ".dynsym");
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (size_t t = 0; symbols && t < ARRAY_SIZE(tables); t++) {
		Elf_Data *data = elf_file_section_data(file, tables[t]);

		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
			if (relocation.r_offset == slot && !relocation.r_addend &&
			    gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) &&
			    symbol.st_shndx != SHN_UNDEF &&
			    GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
				return symbol.st_value;
		}
	}
	return 0;
}

Dwarf_Frame *elf_file_frame(struct elf_file *file, uint64_t address)
{
	Dwarf_Frame *frame;

	if (!file->cfi_tried)
		file->cfi = dwarf_getcfi_elf(file->elf);
	file->cfi_tried = true;
	return file->cfi && !dwarf_cfi_addrframe(file->cfi, address, &frame) ? frame : NULL;
}

uint64_t elf_file_row_end(struct elf_file *file, uint64_t address)
{
	Dwarf_Frame *frame = elf_file_frame(file, address);
	Dwarf_Addr end = 0;

	if (frame)
		dwarf_frame_info(frame, NULL, &end, NULL);
	free(frame);
	return end;
}

bool elf_file_is_go(const struct elf_file *file)
{
	return elf_file_has_section(file, ".go.buildinfo") ||
	       elf_file_has_section(file, ".gopclntab") ||
	       elf_file_has_section(file, ".note.go.buildid");
}

bool elf_file_has_constant(const struct elf_file *file, const void *bytes, size_t size)
{
	const Elf_Data *data = elf_file_section_data(file, ".rodata");

	return data && memmem(data->d_buf, data->d_size, bytes, size);
}

bool elf_file_mentions(const struct elf_file *file, const char *text)
{
	return elf_file_has_constant(file, text, strlen(text));
}

const char *elf_file_loader(const struct elf_file *file)
{
	const Elf_Data *data = elf_file_section_data(file, ".interp");

	return data && memchr(data->d_buf, '\0', data->d_size) ? data->d_buf : NULL;
}
