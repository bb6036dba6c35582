/* The little that is read from an ELF file before any of its names are wanted. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BUILD_ID_MAX 64

struct build_id {
	char hex[2 * BUILD_ID_MAX + 1]; /* empty if there is none */
};

struct elf_segment {
	uint64_t file_offset, file_size;
	uint64_t address;
	bool executable;
};

struct elf_summary {
	struct build_id build_id;
	struct elf_segment segments[16]; /* the loaded ones */
	size_t segment_count;
	bool interpreted; /* it names a dynamic loader */
	bool has_dwarf;
	bool has_zstd; /* some section is compressed with zstd */
	int class, machine;
	char soname[NAME_MAX + 1]; /* empty if it has none */
};

struct build_id build_id_of(const void *bytes, size_t size);

/* Opens a regular file, and nothing that an open could disturb. A descriptor or -errno. */
int elf_file_open(int at, const char *path_format, ...) __attribute__((format(printf, 2, 3)));

/* Fails with -ENOEXEC if this is no ELF file. Any thread may call it. */
int elf_file_summarise(int fd, struct elf_summary *summary);

/* A copy in memory of a 64-bit file, with its zstd sections unpacked. A descriptor or -errno. */
int elf_file_unpack(int fd);
