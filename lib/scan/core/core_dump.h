/* SPDX-License-Identifier: GPL-2.0 */
/* A core file while it is being read, for the files of this folder. Nothing in it is trusted. */
#pragma once

#include <elf.h>
#include <string.h>

#include "core_file.h"
#include "util/units.h"

#define MIN_CORE_PAGE (4 * KIB)
#define MAX_CORE_PAGE (64 * KIB)
#define MAX_BINARIES 8192
/* User space ends below this on every processor. */
#define MAX_USER_ADDRESS (UINT64_C(1) << 57)

/* A program or a library that the process had loaded. */
struct core_binary {
	struct process_file loaded;
	/* If its file was not found, the first page from the core stands in for it. */
	bool is_found;
	/* These are the pages of its writable segments, at their addresses in the process. */
	struct address_range writable;
};

/* One mapping of the process. */
struct core_segment {
	uint64_t start, end;
	uint32_t flags; /* PF_R, PF_W and PF_X */
	/* The dumper wrote `dumped` bytes at `offset`, and the file still has `size` of them. */
	uint64_t offset, dumped, size;
	/* This file is mapped here. The path is NULL for anonymous memory. */
	const char *path;
	uint64_t path_offset;
	bool is_deleted;
	/* gcore gives no header to a mapping that it leaves out, so its flags are unknown. */
	bool has_no_header;
	/* The segment is a part of this binary, or of none. */
	const struct core_binary *binary;
};

/* What the kernel told the program at its start. */
struct core_auxv {
	Elf64_auxv_t first;
	/* These are AT_ENTRY, AT_PHDR, AT_EXECFN, AT_RANDOM and AT_SYSINFO_EHDR. */
	uint64_t entry, headers, program_path, random, vdso;
};

struct core_dump {
	const char *name;
	int fd;
	uint64_t size;
	/* Unless this is empty, it tells why the copy has ended early. */
	char damage[160];
	bool is_from_gdb;
	uint64_t page;

	/* The segments are in order of address, and do not overlap. */
	struct core_segment *segments;
	size_t segment_count, segment_capacity;
	/* These are the offsets of the notes in the file. */
	struct range_list notes;
	struct core_auxv auxv;
	/* This is the NT_FILE note, which the paths point into; or NULL. */
	char *file_note;
	size_t file_note_size;
	/* Without that note, the paths are here. */
	struct arena *paths;
	/* The note, or the loader's list, was read to its end. */
	bool lists_files;
	struct core_binary *binaries;
	size_t binary_count;

	/* These two are valid only while the core is being opened. */
	struct memory_image *image;
	struct core_facts *facts;
};

static inline bool core_is_zero(const char *bytes, size_t size)
{
	return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

/* core_input.c */

/* Gives the core a descriptor that can seek, and has its first bytes checked. */
int core_input_open(struct core_dump *core, const char *path, struct error *error);

/* core_headers.c */

/* Refuses a file that does not begin like a core of this processor. */
int core_headers_check(const char *name, const void *head, size_t size, struct error *error);
/* Reads the segments as they come, and the places of the notes. */
int core_headers_read(struct core_dump *core, struct error *error);
/* Checks the segments, puts them in order, and gives them the paths from NT_FILE. */
int core_headers_arrange(struct core_dump *core, struct error *error);
int core_damaged(const struct core_dump *core, const char *flaw, struct error *error);
/* Fails unless the file has all of these bytes. */
int core_read(int fd, uint64_t offset, void *bytes, size_t size);
/* Reads the process's memory as it was dumped, from one segment or several. */
int core_read_memory(const struct core_dump *core, uint64_t address, void *bytes, size_t size);
/* Returns NULL if the address is not mapped. */
struct core_segment *core_segment_at(const struct core_dump *core, uint64_t address);

/* core_notes.c */

/* Reads the threads, the process's identity, the auxiliary vector and NT_FILE. */
int core_notes_read(struct core_dump *core, struct error *error);

/* core_link_map.c */

/* Does the work of NT_FILE for a core that has none. */
int core_link_map_read(struct core_dump *core);

/* core_binaries.c */

int core_binaries_load(struct core_dump *core, struct file_cache *cache, const struct log *notes);
/* Opens a path that a core names, if it is an ordinary file. Returns a descriptor or -errno. */
int core_open_named(const char *path);
/* Appends a path to a message, so that it stays on its line. */
void core_append_path(struct error *message, const char *path);

/* core_pages.c */

/* Makes one region of each segment, and the runs of written pages. */
int core_pages_find(struct core_dump *core);
/* Tells whether a segment is memory that was shared with no file on a disk behind it. */
bool core_segment_is_shared(const struct core_segment *segment);

/* core_omissions.c */

/* Fills in the facts that say what the core lacks, and opens the files that may make up for it. */
int core_omissions_find(struct core_dump *core);
