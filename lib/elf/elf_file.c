/* Summaries of ELF files. Each call has a libelf handle of its own. */
#include "elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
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

/* The segments lead to the name, since a library needs no table of sections. */
static void read_soname(Elf *elf, const GElf_Phdr *dynamic, struct elf_summary *summary)
{
	Elf_Data *data =
		elf_getdata_rawchunk(elf, (int64_t)dynamic->p_offset, dynamic->p_filesz, ELF_T_DYN);
	uint64_t strings = 0, name = 0;
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == DT_STRTAB)
			strings = entry.d_un.d_ptr;
		if (entry.d_tag == DT_SONAME)
			name = entry.d_un.d_val;
	}
	for (size_t i = 0; name && i < summary->segment_count; i++) {
		const struct elf_segment *segment = &summary->segments[i];
		uint64_t offset = strings + name - segment->address;

		if (offset >= segment->file_size)
			continue;
		data = elf_getdata_rawchunk(elf, (int64_t)(segment->file_offset + offset),
					    MIN(segment->file_size - offset, NAME_MAX), ELF_T_BYTE);
		if (data)
			snprintf(summary->soname, sizeof(summary->soname), "%.*s",
				 (int)data->d_size, (const char *)data->d_buf);
	}
}

static void read_segments(Elf *elf, struct elf_summary *summary)
{
	GElf_Phdr header, dynamic = { 0 };

	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_DYNAMIC)
			dynamic = header;
		summary->interpreted |= header.p_type == PT_INTERP;
		if (header.p_type != PT_LOAD ||
		    summary->segment_count == ARRAY_SIZE(summary->segments))
			continue;
		summary->segments[summary->segment_count++] = (struct elf_segment){
			.file_offset = header.p_offset,
			.file_size = header.p_filesz,
			.address = header.p_vaddr,
			.executable = header.p_flags & PF_X,
		};
	}
	if (dynamic.p_filesz)
		read_soname(elf, &dynamic, summary);
}

static bool is_zstd(Elf_Scn *section, const GElf_Shdr *header, GElf_Chdr *packing)
{
	return header->sh_flags & SHF_COMPRESSED && gelf_getchdr(section, packing) &&
	       packing->ch_type == COMPRESS_ZSTD;
}

static void read_sections(Elf *elf, struct elf_summary *summary)
{
	Elf_Scn *section = NULL;
	GElf_Chdr packing;
	GElf_Shdr header;
	size_t strings;

	if (elf_getshdrstrndx(elf, &strings))
		return;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		const char *name = elf_strptr(elf, strings, header.sh_name);

		if (!name || header.sh_type == SHT_NOBITS)
			continue;
		summary->has_dwarf |= !strcmp(name, ".debug_info") || !strcmp(name, ".zdebug_info");
		summary->has_zstd |= is_zstd(section, &header, &packing);
	}
}

int elf_file_summarise(int fd, struct elf_summary *summary)
{
	GElf_Ehdr header;
	const void *id;
	ssize_t id_size;
	Elf *elf;

	*summary = (struct elf_summary){ 0 };
	elf_version(EV_CURRENT);
	/* Unlike elf_begin(), this sees through a compressed kernel module. */
	elf = dwelf_elf_begin(fd);
	lseek(fd, 0, SEEK_SET); /* gzip has moved on, and the next reader would start there */
	if (!elf || !gelf_getehdr(elf, &header)) {
		elf_end(elf);
		return -ENOEXEC;
	}
	summary->class = header.e_ident[EI_CLASS];
	summary->machine = header.e_machine;
	read_sections(elf, summary);
	id_size = dwelf_elf_gnu_build_id(elf, &id);
	if (id_size > 0)
		summary->build_id = build_id_of(id, (size_t)id_size);
	read_segments(elf, summary);
	elf_end(elf);
	return 0;
}

/* Appends the section's contents to the copy, and points the copy's section header at them. */
static int unpack_section(Elf *elf, Elf_Scn *section, int copy, uint64_t *room)
{
	const Elf64_Ehdr *file = elf64_getehdr(elf);
	uint64_t start = roundup((uint64_t)lseek(copy, 0, SEEK_END), (uint64_t)getpagesize());
	const Elf_Data *data;
	GElf_Chdr packing;
	GElf_Shdr header;
	void *contents;
	size_t size;

	if (!gelf_getshdr(section, &header) || !is_zstd(section, &header, &packing))
		return 0;
	data = elf_rawdata(section, NULL);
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
	start = file->e_shoff + elf_ndxscn(section) * sizeof(header);
	return pwrite(copy, &header, sizeof(header), (off_t)start) < 0 ? error_from_errno() : 0;
}

int elf_file_unpack(int fd)
{
	int copy = memfd_create("unpacked", MFD_CLOEXEC), err = copy < 0 ? error_from_errno() : 0;
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	uint64_t room = MAX_UNPACKED;
	ssize_t sent = 1;
	off_t offset = 0;

	if (elf_kind(elf) != ELF_K_ELF)
		err = -ENOEXEC;
	while (!err && sent) {
		sent = sendfile(copy, fd, &offset, GIB);
		err = sent < 0 ? error_from_errno() : (uint64_t)offset > room ? -EFBIG : 0;
	}
	for (Elf_Scn *section = NULL; !err && (section = elf_nextscn(elf, section));)
		err = unpack_section(elf, section, copy, &room);
	elf_end(elf);
	if (err && copy >= 0)
		close(copy);
	return err ?: copy;
}
