// SPDX-License-Identifier: GPL-2.0
/* Reads a program as the kernel and the loader will: by its program headers. */
#include "program_check.h"

#include <elf.h>
#include <limits.h>
#include <string.h>

#include "abi/known_files.h"
#include "util/base.h"

#define MAX_DYNAMIC_ENTRIES 1024
/* This is longer than any name that is looked for. */
#define NAME_SIZE 32

#ifdef __x86_64__
#define OUR_MACHINE EM_X86_64
#else
#define OUR_MACHINE EM_AARCH64
#endif

struct program_file {
	struct program_reader *reader;
	int fd;
	Elf64_Ehdr header;
	uint64_t dynamic, strings, strings_size; /* in the file */
};

static bool read_exactly(const struct program_file *file, void *bytes, size_t size, uint64_t offset)
{
	return file->reader->read(file->fd, bytes, size, offset) == (long)size;
}

/* Finds the first segment of this type. For PT_LOAD, it finds the one that holds the address. */
static bool find_segment(const struct program_file *file, uint32_t type, uint64_t address,
			 Elf64_Phdr *segment)
{
	for (size_t i = 0; i < file->header.e_phnum; i++) {
		if (!read_exactly(file, segment, sizeof(*segment),
				  file->header.e_phoff + i * sizeof(*segment)))
			break;
		if (segment->p_type == type &&
		    (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
			return true;
	}
	return false;
}

static bool read_dynamic(const struct program_file *file, size_t index, Elf64_Dyn *entry)
{
	return file->dynamic && index < MAX_DYNAMIC_ENTRIES &&
	       read_exactly(file, entry, sizeof(*entry), file->dynamic + index * sizeof(*entry)) &&
	       entry->d_tag != DT_NULL;
}

static void find_strings(struct program_file *file)
{
	Elf64_Phdr segment;
	Elf64_Dyn entry;

	if (find_segment(file, PT_DYNAMIC, 0, &segment))
		file->dynamic = segment.p_offset;
	for (size_t i = 0; read_dynamic(file, i, &entry); i++) {
		if (entry.d_tag == DT_STRSZ)
			file->strings_size = entry.d_un.d_val;
		if (entry.d_tag == DT_STRTAB &&
		    find_segment(file, PT_LOAD, entry.d_un.d_ptr, &segment))
			file->strings = entry.d_un.d_ptr - segment.p_vaddr + segment.p_offset;
	}
}

/* clang links a sanitizer's runtime into the program, which then exports its entry point. */
static bool exports_sanitizer(const struct program_file *file)
{
	static const char *const names[] = { "__asan_init", "__tsan_init", "__msan_init",
					     "__lsan_init", "__hwasan_init" };
	char *buffer = file->reader->buffer;

	for (uint64_t at = 0; at < file->strings_size;
	     at += sizeof(file->reader->buffer) - NAME_SIZE) {
		size_t size = MIN(file->strings_size - at, sizeof(file->reader->buffer));

		if (!read_exactly(file, buffer, size, file->strings + at))
			break;
		if (!memmem(buffer, size, "san_init", strlen("san_init")))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			if (memmem(buffer, size, names[i], strlen(names[i]) + 1))
				return true;
		}
	}
	return false;
}

static enum abi_obstacle check_linking(struct program_file *file)
{
	Elf64_Phdr segment;
	Elf64_Dyn entry;
	bool loads_libraries = find_segment(file, PT_INTERP, 0, &segment);

	find_strings(file);
	for (size_t i = 0; read_dynamic(file, i, &entry); i++) {
		char name[NAME_SIZE] = "";

		if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_SONAME)
			continue;
		file->reader->read(file->fd, name, sizeof(name) - 1,
				   file->strings + entry.d_un.d_val);
		/* A loader can be run as a program. */
		loads_libraries |= file_has_traits(name, FILE_IS_LOADER);
		if (!strcmp(name, "libc.so") || file_has_traits(name, FILE_OF_MUSL))
			return ABI_MUSL;
		if (file_has_traits(name, FILE_IS_SANITIZER))
			return ABI_SANITIZER;
	}
	if (!loads_libraries)
		return ABI_STATIC;
	return exports_sanitizer(file) ? ABI_SANITIZER : ABI_NO_OBSTACLE;
}

static enum abi_obstacle check_elf(struct program_file *file)
{
	Elf64_Ehdr *header = &file->header;

	if (!read_exactly(file, header, sizeof(*header), 0) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return ABI_NO_OBSTACLE;
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OUR_MACHINE)
		return ABI_FOREIGN;
	return check_linking(file);
}

const char *program_interpreter(char *line)
{
	if (line[0] != '#' || line[1] != '!')
		return NULL;
	line += 2 + strspn(line + 2, " \t");
	line[strcspn(line, " \t\n")] = '\0';
	return line;
}

bool program_search(const char *list, const char *name, char *path,
		    bool (*accepts)(const char *path))
{
	for (const char *folder = list ?: "/bin:/usr/bin", *end;; folder = end + 1) {
		size_t length = strcspn(folder, ":");

		end = folder + length;
		if (length + strlen(name) + 1 < PATH_MAX) {
			stpcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), name);
			if (accepts(path))
				return true;
		}
		if (!*end)
			return false;
	}
}

enum abi_obstacle program_check(struct program_reader *reader, const char *path)
{
	char *line = reader->buffer;

	for (int i = 0; i < MAX_INTERPRETERS; i++) {
		struct program_file file = { reader, reader->open(path) };
		enum abi_obstacle obstacle = ABI_NO_OBSTACLE;
		long length;

		if (file.fd < 0)
			break;
		length = reader->read(file.fd, line, MAX_SCRIPT_LINE, 0);
		line[MAX(length, 0)] = '\0';
		path = program_interpreter(line);
		if (!path)
			obstacle = check_elf(&file);
		reader->close(file.fd);
		/* A static interpreter may well start programs that load the library. */
		if (!path)
			return i && obstacle == ABI_STATIC ? ABI_NO_OBSTACLE : obstacle;
	}
	return ABI_NO_OBSTACLE;
}
