/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An ELF file: a summary, and a handle for its sections, symbols, code and unwind tables.
 * Addresses are the file's own. The handle reads the file and never maps it, since the file may be
 * truncated meanwhile. A handle is for one thread at a time.
 */
#pragma once

#include <elfutils/libdw.h>
#include <limits.h>

#include "arch/arch.h"
#include "debug_file.h"

#define BUILD_ID_MAX 64

struct build_id {
	char hex[2 * BUILD_ID_MAX + 1]; /* empty if there is none */
};

struct elf_segment {
	uint64_t file_offset, file_size;
	uint64_t address;
	bool executable;
};

struct elf_file {
	/* This is the summary. It never changes, so any thread may read it. */
	int fd; /* borrowed */
	int machine;
	const struct arch *arch; /* NULL if we have no table for its processor and word size */
	struct build_id build_id;
	char soname[NAME_MAX + 1]; /* empty if it has none */
	struct elf_segment segments[16]; /* the loaded ones */
	size_t segment_count;
	bool interpreted; /* It names a dynamic loader. */
	bool has_dwarf;
	bool has_zstd; /* Some section is compressed with zstd. */

	/* This is the handle. While `elf` is NULL, the file has no sections and no symbols. */
	Elf *elf;
	Dwarf_CFI *cfi;
	bool cfi_tried;
};

struct build_id build_id_of(const void *bytes, size_t size);

/* Opens a regular file, and nothing that an open could disturb. Returns a descriptor or -errno. */
int elf_file_open(int at, const char *path_format, ...) __attribute__((format(printf, 2, 3)));
/* Copies a 64-bit file to memory, and unpacks its zstd sections. Returns a descriptor or -errno. */
int elf_file_unpack(int fd);

/* Reads the summary alone, which needs no release. Fails with -ENOEXEC if this is no ELF file. */
int elf_file_summarise(int fd, struct elf_file *file);
/* Opens the handle of a summarised file, unless it is open. */
int elf_file_begin(struct elf_file *file);
/* Does both, but fails with -ENOEXEC unless the file is for this processor. */
int elf_file_init(struct elf_file *file, int fd, const struct arch *arch);
/* Closes the handle, and keeps the summary. */
void elf_file_release(struct elf_file *file);

struct elf_section {
	Elf_Scn *handle;
	const char *name;
	GElf_Shdr header;
};

struct elf_symbol {
	const char *name; /* It may end in "@VERSION". */
	GElf_Sym entry;
	int type; /* STT_FUNC, STT_OBJECT, ... */
	/* These are the iterator's own. */
	Elf_Data *table;
	size_t strings;
	int index;
};

bool elf_file_next_section(const struct elf_file *file, struct elf_section *section);
struct elf_symbol elf_file_symbols(const struct elf_file *file, uint32_t table_type);
bool elf_file_next_symbol(const struct elf_file *file, struct elf_symbol *symbol);

/* NOLINTBEGIN(bugprone-macro-parentheses): a name that is declared cannot have parentheses. */

/* Declares a struct elf_section, and sets it to each section that has contents. */
#define ELF_FOREACH_SECTION(section, file) \
	for (struct elf_section section = { 0 }; elf_file_next_section(file, &section);)
/* Declares a struct elf_symbol, and sets it to each one that SHT_SYMTAB or SHT_DYNSYM defines. */
#define ELF_FOREACH_SYMBOL(symbol, file, table_type)                        \
	for (struct elf_symbol symbol = elf_file_symbols(file, table_type); \
	     elf_file_next_symbol(file, &symbol);)

/* NOLINTEND(bugprone-macro-parentheses) */

/* Sets a GElf_Phdr to each program header. */
#define ELF_FOREACH_SEGMENT(header, file) \
	for (int index_ = 0; gelf_getphdr((file)->elf, index_, &(header)); index_++)

bool elf_file_has_section(const struct elf_file *file, const char *name);
/* Returns the address of a section that is loaded, or 0. */
uint64_t elf_file_section(const struct elf_file *file, const char *name, uint64_t *size);
/* Returns the contents of a section, which live as long as the handle, or NULL. */
Elf_Data *elf_file_section_data(const struct elf_file *file, const char *name);
/* Returns the loaded segment whose bytes in the file hold an address, or NULL. */
const struct elf_segment *elf_file_segment_at(const struct elf_file *file, uint64_t address);
/* Reads what the file has at an address. Returns false unless it has all of those bytes. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *bytes, size_t size);

/*
 * Returns a descriptor of the separate debug file, or -ENOENT. `path` and `root` are as in struct
 * debug_wanted. It warns of no file that it rejects, since the symbolizer does that.
 */
int elf_file_find_debug(const struct elf_file *file, const struct debug_places *places,
			const char *path, int root);

/* The rest is about code, and is in elf_code.c. */

struct code_function {
	uint64_t address, size;
	bool indirect; /* It is an ifunc, whose code only chooses the real function. */
};

/* The name comes without its version. A result other than 0 ends the walk. */
typedef int code_function_visitor(void *context, const char *name,
				  const struct code_function *function);

/*
 * Visits the functions that the file defines, some of them twice. With `places`, it also reads the
 * debug file of a stripped file.
 */
int elf_file_visit_functions(struct elf_file *file, const struct debug_places *places,
			     const char *path, int root, code_function_visitor *visit,
			     void *context);

/* Finds the offset at which a probe on this address goes. Returns false unless it lies in code. */
bool elf_file_offset(const struct elf_file *file, uint64_t address, uint64_t *offset);
bool elf_file_decode(const struct elf_file *file, uint64_t address,
		     struct instruction *instruction);
/* Returns the function of this file that the loader would put in a slot of the GOT, or 0. */
uint64_t elf_file_slot(const struct elf_file *file, uint64_t slot);
/* Returns the row of the unwind table, which the caller frees, or NULL. */
Dwarf_Frame *elf_file_frame(struct elf_file *file, uint64_t address);
/* Returns the end of the row of the unwind table that covers an address, or 0 if none does. */
uint64_t elf_file_row_end(struct elf_file *file, uint64_t address);

bool elf_file_is_go(const struct elf_file *file);
/* These tell whether the file's constants include some bytes, or a text. */
bool elf_file_has_constant(const struct elf_file *file, const void *bytes, size_t size);
bool elf_file_mentions(const struct elf_file *file, const char *text);
/* Returns the path of its dynamic loader, which lives as long as the handle, or NULL. */
const char *elf_file_loader(const struct elf_file *file);
