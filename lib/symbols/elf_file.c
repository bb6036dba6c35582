/* Summaries of ELF files. Each call has a libelf handle of its own. */
#include "elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "util/base.h"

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

static void read_segments(Elf *elf, struct elf_summary *summary)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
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
}

static bool has_dwarf(Elf *elf)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t strings;

	if (elf_getshdrstrndx(elf, &strings))
		return false;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		const char *name = elf_strptr(elf, strings, header.sh_name);

		if (name && header.sh_type != SHT_NOBITS &&
		    (!strcmp(name, ".debug_info") || !strcmp(name, ".zdebug_info")))
			return true;
	}
	return false;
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
	summary->has_dwarf = has_dwarf(elf);
	id_size = dwelf_elf_gnu_build_id(elf, &id);
	if (id_size > 0)
		summary->build_id = build_id_of(id, (size_t)id_size);
	read_segments(elf, summary);
	elf_end(elf);
	return 0;
}
