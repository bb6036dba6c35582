// SPDX-License-Identifier: GPL-2.0
/* Summarises ELF files, and walks their sections and symbols. */
#include "elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "error.h"
#include "util/base.h"
#include "util/units.h"

#define COMPRESS_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define MAX_UNPACKED (4 * GIB)

struct build_id build_id_of(const void *bytes, size_t size)
{
	struct build_id id = { "" };

	for (size_t i = 0; i < MIN(size, BUILD_ID_MAX); i++)
		snprintf(id.hex + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
	return id;
}

int elf_file_open(int at, const char *path_format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list arguments;
	int length, fd;

	va_start(arguments, path_format);
	length = vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	if (length < 0 || (size_t)length >= sizeof(path))
		return -ENAMETOOLONG;
	if (fstatat(at, path, &status, 0))
		return error_from_errno();
	if (!S_ISREG(status.st_mode))
		return -ENOEXEC;
	fd = openat(at, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	return fd < 0 ? error_from_errno() : fd;
}

const struct elf_segment *elf_file_segment_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		if (address - file->segments[i].address < file->segments[i].file_size)
			return &file->segments[i];
	}
	return NULL;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *bytes, size_t size)
{
	const struct elf_segment *segment = elf_file_segment_at(file, address);

	return segment &&
	       pread(file->fd, bytes, size,
		     (off_t)(segment->file_offset + address - segment->address)) == (ssize_t)size;
}

bool elf_file_next_section(const struct elf_file *file, struct elf_section *section)
{
	size_t strings;

	if (elf_getshdrstrndx(file->elf, &strings))
		return false;
	while ((section->handle = elf_nextscn(file->elf, section->handle)) &&
	       gelf_getshdr(section->handle, &section->header)) {
		section->name = elf_strptr(file->elf, strings, section->header.sh_name) ?: "";
		if (section->header.sh_type != SHT_NOBITS)
			return true;
	}
	return false;
}

struct elf_symbol elf_file_symbols(const struct elf_file *file, uint32_t table_type)
{
	ELF_FOREACH_SECTION(section, file) {
		if (section.header.sh_type == table_type)
			return (struct elf_symbol){ .table = elf_getdata(section.handle, NULL),
						    .strings = section.header.sh_link };
	}
	return (struct elf_symbol){ 0 };
}

bool elf_file_next_symbol(const struct elf_file *file, struct elf_symbol *symbol)
{
	while (gelf_getsym(symbol->table, ++symbol->index, &symbol->entry)) {
		symbol->name = elf_strptr(file->elf, symbol->strings, symbol->entry.st_name);
		symbol->type = GELF_ST_TYPE(symbol->entry.st_info);
		if (symbol->name && symbol->entry.st_shndx != SHN_UNDEF)
			return true;
	}
	return false;
}

static struct elf_section find_section(const struct elf_file *file, const char *name)
{
	ELF_FOREACH_SECTION(section, file) {
		if (!strcmp(section.name, name))
			return section;
	}
	return (struct elf_section){ 0 };
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
	return find_section(file, name).handle != NULL;
}

uint64_t elf_file_section(const struct elf_file *file, const char *name, uint64_t *size)
{
	GElf_Shdr header = find_section(file, name).header;

	if (!(header.sh_flags & SHF_ALLOC))
		return 0;
	*size = header.sh_size;
	return header.sh_addr;
}

Elf_Data *elf_file_section_data(const struct elf_file *file, const char *name)
{
	Elf_Data *data = elf_getdata(find_section(file, name).handle, NULL);

	return data && data->d_buf ? data : NULL;
}

/* The segments lead to the name, since a library needs no table of sections. */
static void read_soname(struct elf_file *file, const GElf_Phdr *dynamic)
{
	Elf_Data *data = elf_getdata_rawchunk(file->elf, (int64_t)dynamic->p_offset,
					      dynamic->p_filesz, ELF_T_DYN);
	const struct elf_segment *segment;
	uint64_t strings = 0, name = 0, offset;
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == DT_STRTAB)
			strings = entry.d_un.d_ptr;
		if (entry.d_tag == DT_SONAME)
			name = entry.d_un.d_val;
	}
	segment = elf_file_segment_at(file, strings + name);
	if (!name || !segment)
		return;
	offset = strings + name - segment->address;
	data = elf_getdata_rawchunk(file->elf, (int64_t)(segment->file_offset + offset),
				    MIN(segment->file_size - offset, NAME_MAX), ELF_T_BYTE);
	if (data)
		snprintf(file->soname, sizeof(file->soname), "%.*s", (int)data->d_size,
			 (const char *)data->d_buf);
}

static void read_segments(struct elf_file *file)
{
	GElf_Phdr header, dynamic = { 0 };

	ELF_FOREACH_SEGMENT(header, file) {
		if (header.p_type == PT_DYNAMIC)
			dynamic = header;
		file->interpreted |= header.p_type == PT_INTERP;
		if (header.p_type != PT_LOAD || file->segment_count == ARRAY_SIZE(file->segments))
			continue;
		file->segments[file->segment_count++] = (struct elf_segment){
			.file_offset = header.p_offset,
			.file_size = header.p_filesz,
			.address = header.p_vaddr,
			.executable = header.p_flags & PF_X,
		};
	}
	if (dynamic.p_filesz)
		read_soname(file, &dynamic);
}

static bool is_zstd(const struct elf_section *section, GElf_Chdr *packing)
{
	return section->header.sh_flags & SHF_COMPRESSED &&
	       gelf_getchdr(section->handle, packing) && packing->ch_type == COMPRESS_ZSTD;
}

int elf_file_summarise(int fd, struct elf_file *file)
{
	GElf_Chdr packing;
	GElf_Ehdr header;
	const void *id;
	ssize_t id_size;

	elf_version(EV_CURRENT);
	/* Unlike elf_begin(), this sees through a compressed kernel module. */
	*file = (struct elf_file){ .fd = fd, .elf = dwelf_elf_begin(fd) };
	/* gzip has moved the offset, and the next reader would start there. */
	lseek(fd, 0, SEEK_SET);
	if (!gelf_getehdr(file->elf, &header)) {
		elf_file_release(file);
		return -ENOEXEC;
	}
	file->machine = header.e_machine;
	if (header.e_ident[EI_CLASS] == ELFCLASS64)
		file->arch = arch_of_machine(header.e_machine);
	ELF_FOREACH_SECTION(section, file) {
		file->has_dwarf |= !strcmp(section.name, ".debug_info") ||
				   !strcmp(section.name, ".zdebug_info");
		file->has_zstd |= is_zstd(&section, &packing);
	}
	id_size = dwelf_elf_gnu_build_id(file->elf, &id);
	if (id_size > 0)
		file->build_id = build_id_of(id, (size_t)id_size);
	read_segments(file);
	elf_file_release(file);
	return 0;
}

int elf_file_begin(struct elf_file *file)
{
	if (!file->elf)
		file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	return file->elf ? 0 : -ENOEXEC;
}

int elf_file_init(struct elf_file *file, int fd, const struct arch *arch)
{
	if (elf_file_summarise(fd, file) || !arch || file->arch != arch)
		return -ENOEXEC;
	return elf_file_begin(file);
}

void elf_file_release(struct elf_file *file)
{
	if (file->cfi)
		dwarf_cfi_end(file->cfi);
	elf_end(file->elf);
	file->elf = NULL;
	file->cfi = NULL;
	file->cfi_tried = false;
}

int elf_file_find_debug(const struct elf_file *file, const struct debug_places *places,
			const char *path, int root)
{
	struct debug_places silent = { places->dirs, places->dir_count };
	struct debug_wanted wanted = { path, root,
				       file->build_id.hex[0] ? file->build_id.hex : NULL };

	wanted.link = dwelf_elf_gnu_debuglink(file->elf, &wanted.link_checksum);
	return debug_file_find(&silent, &wanted);
}

/* Appends the section's contents to the copy, and points the copy's section header at them. */
static int unpack_section(Elf *elf, const struct elf_section *section, int copy, uint64_t *room)
{
	const Elf64_Ehdr *file = elf64_getehdr(elf);
	uint64_t start = roundup((uint64_t)lseek(copy, 0, SEEK_END), (uint64_t)getpagesize());
	const Elf_Data *data;
	GElf_Chdr packing;
	GElf_Shdr header = section->header;
	void *contents;
	size_t size;

	if (!is_zstd(section, &packing))
		return 0;
	data = elf_rawdata(section->handle, NULL);
	if (!file || !data || data->d_size < sizeof(packing))
		return -ENOEXEC;
	if (packing.ch_size > *room)
		return -EFBIG;
	*room -= packing.ch_size;
	if (ftruncate(copy, (off_t)(start + packing.ch_size)))
		return error_from_errno();
	contents = mmap(NULL, packing.ch_size + 1, PROT_WRITE, MAP_SHARED, copy, (off_t)start);
	if (contents == MAP_FAILED)
		return error_from_errno();
	size = ZSTD_decompress(contents, packing.ch_size, (char *)data->d_buf + sizeof(packing),
			       data->d_size - sizeof(packing));
	munmap(contents, packing.ch_size + 1);
	if (size != packing.ch_size)
		return -EBADMSG;
	header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	header.sh_offset = start;
	header.sh_size = size;
	header.sh_addralign = packing.ch_addralign;
	start = file->e_shoff + elf_ndxscn(section->handle) * sizeof(header);
	return pwrite(copy, &header, sizeof(header), (off_t)start) < 0 ? error_from_errno() : 0;
}

int elf_file_unpack(int fd)
{
	int copy = memfd_create("unpacked", MFD_CLOEXEC), err = copy < 0 ? error_from_errno() : 0;
	struct elf_file file = { .fd = fd };
	uint64_t room = MAX_UNPACKED;
	ssize_t sent = 1;
	off_t offset = 0;

	if (elf_file_begin(&file) || elf_kind(file.elf) != ELF_K_ELF)
		err = -ENOEXEC;
	while (!err && sent) {
		sent = sendfile(copy, fd, &offset, GIB);
		if (sent < 0)
			err = error_from_errno();
		else if ((uint64_t)offset > room)
			err = -EFBIG;
	}
	ELF_FOREACH_SECTION(section, &file) {
		if (!err)
			err = unpack_section(file.elf, &section, copy, &room);
	}
	elf_file_release(&file);
	if (err && copy >= 0)
		close(copy);
	return err ?: copy;
}
