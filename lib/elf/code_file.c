/* Reads code through a libelf handle that no other thread shares. */
#include "code_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/base.h"

#define MAX_NAME 4096

int code_file_open(struct code_file *file, int fd, const struct arch *arch)
{
	*file = (struct code_file){ .fd = fd, .arch = arch };
	if (!arch || elf_file_summarise(fd, &file->summary) || file->summary.class != ELFCLASS64 ||
	    file->summary.machine != arch->machine)
		return -ENOEXEC;
	file->elf = elf_begin(fd, ELF_C_READ, NULL);
	return file->elf ? 0 : -ENOEXEC;
}

void code_file_close(struct code_file *file)
{
	if (file->cfi)
		dwarf_cfi_end(file->cfi);
	elf_end(file->elf);
	file->cfi = NULL;
	file->elf = NULL;
}

static Elf_Scn *find_section(Elf *elf, const char *wanted)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t strings;

	if (elf_getshdrstrndx(elf, &strings))
		return NULL;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		const char *name = elf_strptr(elf, strings, header.sh_name);

		if (name && header.sh_type != SHT_NOBITS && !strcmp(name, wanted))
			return section;
	}
	return NULL;
}

static int visit_table(Elf *elf, const char *table, code_function_visitor *visit, void *context)
{
	Elf_Scn *section = find_section(elf, table);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Shdr header;
	GElf_Sym symbol;
	int result = 0;

	if (!data || !gelf_getshdr(section, &header))
		return 0;
	for (int i = 1; !result && gelf_getsym(data, i, &symbol); i++) {
		struct code_function function = { symbol.st_value, symbol.st_size,
						  GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC };
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		char bare[MAX_NAME];

		if (!name || symbol.st_shndx == SHN_UNDEF ||
		    (GELF_ST_TYPE(symbol.st_info) != STT_FUNC && !function.indirect))
			continue;
		if (strchr(name, '@')) {
			snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(name, "@"), name);
			name = bare;
		}
		result = visit(context, name, &function);
	}
	return result;
}

static int visit_debug_file(const struct code_file *file, const struct debug_places *places,
			    struct debug_wanted *wanted, code_function_visitor *visit,
			    void *context)
{
	/* The symbolizer warns of a debug file that is rejected. */
	struct debug_places silent = { places->dirs, places->dir_count };
	GElf_Word checksum = 0;
	int fd, result;
	Elf *elf;

	wanted->build_id = file->summary.build_id.hex[0] ? file->summary.build_id.hex : NULL;
	wanted->link = dwelf_elf_gnu_debuglink(file->elf, &checksum);
	wanted->link_checksum = checksum;
	fd = debug_file_find(&silent, wanted);
	if (fd < 0)
		return 0;
	elf = elf_begin(fd, ELF_C_READ, NULL);
	result = elf ? visit_table(elf, ".symtab", visit, context) : 0;
	elf_end(elf);
	close(fd);
	return result;
}

int code_file_visit(struct code_file *file, const struct debug_places *places, const char *path,
		    int root, code_function_visitor *visit, void *context)
{
	struct debug_wanted wanted = { .path = path, .root = root };
	int result = visit_table(file->elf, ".dynsym", visit, context);

	if (result)
		return result;
	if (places && !code_file_has_section(file, ".symtab"))
		return visit_debug_file(file, places, &wanted, visit, context);
	return visit_table(file->elf, ".symtab", visit, context);
}

bool code_file_offset(const struct code_file *file, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < file->summary.segment_count; i++) {
		const struct elf_segment *segment = &file->summary.segments[i];

		if (segment->executable && address - segment->address < segment->file_size) {
			*offset = segment->file_offset + (address - segment->address);
			return true;
		}
	}
	return false;
}

bool code_file_decode(const struct code_file *file, uint64_t address,
		      struct instruction *instruction)
{
	uint8_t code[ARCH_MAX_CODE];
	uint64_t offset;
	ssize_t size;

	if (!code_file_offset(file, address, &offset))
		return false;
	size = pread(file->fd, code, sizeof(code), (off_t)offset);
	return size > 0 && file->arch->decode(code, (size_t)size, address, instruction);
}

uint64_t code_file_slot(const struct code_file *file, uint64_t slot)
{
	static const char *const tables[] = { ".rela.plt", ".rela.dyn" };
	Elf_Data *symbols = elf_getdata(find_section(file->elf, ".dynsym"), NULL);
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (size_t t = 0; symbols && t < ARRAY_SIZE(tables); t++) {
		Elf_Data *data = elf_getdata(find_section(file->elf, tables[t]), NULL);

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

Dwarf_Frame *code_file_frame(struct code_file *file, uint64_t address)
{
	Dwarf_Frame *frame;

	if (!file->cfi_tried)
		file->cfi = dwarf_getcfi_elf(file->elf);
	file->cfi_tried = true;
	return file->cfi && !dwarf_cfi_addrframe(file->cfi, address, &frame) ? frame : NULL;
}

bool code_file_has_section(const struct code_file *file, const char *name)
{
	return find_section(file->elf, name) != NULL;
}

uint64_t code_file_section(const struct code_file *file, const char *name, uint64_t *size)
{
	GElf_Shdr header;

	if (!gelf_getshdr(find_section(file->elf, name), &header) || !(header.sh_flags & SHF_ALLOC))
		return 0;
	*size = header.sh_size;
	return header.sh_addr;
}

bool code_file_is_go(const struct code_file *file)
{
	return code_file_has_section(file, ".go.buildinfo") ||
	       code_file_has_section(file, ".gopclntab") ||
	       code_file_has_section(file, ".note.go.buildid");
}

bool code_file_has_constant(const struct code_file *file, const void *bytes, size_t size)
{
	const Elf_Data *data = elf_getdata(find_section(file->elf, ".rodata"), NULL);

	return data && data->d_buf && memmem(data->d_buf, data->d_size, bytes, size);
}

bool code_file_mentions(const struct code_file *file, const char *text)
{
	return code_file_has_constant(file, text, strlen(text));
}

const char *code_file_loader(const struct code_file *file)
{
	const Elf_Data *data = elf_getdata(find_section(file->elf, ".interp"), NULL);

	return data && data->d_buf && memchr(data->d_buf, '\0', data->d_size) ? data->d_buf : NULL;
}
