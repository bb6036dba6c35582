// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the segments their paths from the dynamic loader's own list. The kernel leaves NT_FILE out
 * if it could take over 4 MB, and so out of every core with over 65,535 mappings.
 */
#include <link.h>

#include "core_dump.h"
#include "util/arena.h"
#include "util/base.h"

#define MAX_DYNAMIC_ENTRIES 1024

/* These are the headers at the start of a loaded file. */
struct loaded_headers {
	Elf64_Ehdr file;
	Elf64_Phdr segments[(MIN_CORE_PAGE - sizeof(Elf64_Ehdr)) / sizeof(Elf64_Phdr)];
};

static bool read_headers(const struct core_dump *core, uint64_t address,
			 struct loaded_headers *headers)
{
	return !core_read_memory(core, address, headers, sizeof(*headers)) &&
	       !memcmp(headers->file.e_ident, ELFMAG, SELFMAG) &&
	       headers->file.e_phoff == sizeof(headers->file) &&
	       headers->file.e_phnum <= ARRAY_SIZE(headers->segments);
}

static const Elf64_Phdr *find_header(const struct loaded_headers *headers, uint32_t type)
{
	for (size_t i = 0; i < headers->file.e_phnum; i++) {
		if (headers->segments[i].p_type == type)
			return &headers->segments[i];
	}
	return NULL;
}

/* Returns NULL if memory runs out. A path that the core lacks is empty. */
static const char *read_path(struct core_dump *core, uint64_t address)
{
	const struct core_segment *segment = core_segment_at(core, address);
	char path[PATH_MAX] = "";

	if (segment &&
	    core_read_memory(core, address, path, MIN(sizeof(path) - 1, segment->end - address)))
		path[0] = '\0';
	return arena_copy(core->paths, path, strlen(path));
}

static void name_segments(struct core_dump *core, const struct loaded_headers *headers,
			  uint64_t bias, const char *path)
{
	for (size_t i = 0; *path && i < headers->file.e_phnum; i++) {
		const Elf64_Phdr *load = &headers->segments[i];
		uint64_t start = bias + load->p_vaddr;
		struct core_segment *each =
			load->p_type == PT_LOAD ? core_segment_at(core, start) : NULL;

		for (; each && each < core->segments + core->segment_count && !each->path &&
		       each->start < start + load->p_filesz;
		     each++) {
			each->path = path;
			each->path_offset = load->p_offset + (each->start - start);
		}
	}
}

/* Returns the address of the list's first entry, or 0. */
static uint64_t find_list(const struct core_dump *core, uint64_t dynamic)
{
	struct r_debug debug;
	Elf64_Dyn entry;

	for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++) {
		if (core_read_memory(core, dynamic + i * sizeof(entry), &entry, sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == DT_DEBUG &&
		    !core_read_memory(core, entry.d_un.d_ptr, &debug, sizeof(debug)))
			return (uintptr_t)debug.r_map;
	}
	return 0;
}

static int name_libraries(struct core_dump *core, uint64_t next)
{
	struct loaded_headers headers;
	struct link_map entry;

	for (size_t i = 0; next && i < MAX_BINARIES; i++, next = (uintptr_t)entry.l_next) {
		const char *path;

		if (core_read_memory(core, next, &entry, sizeof(entry)))
			return 0;
		core->lists_files = !entry.l_next;
		if (entry.l_addr == core->auxv.vdso || !read_headers(core, entry.l_addr, &headers))
			continue;
		path = read_path(core, (uintptr_t)entry.l_name);
		if (!path)
			return -ENOMEM;
		name_segments(core, &headers, entry.l_addr, path);
	}
	return 0;
}

int core_link_map_read(struct core_dump *core)
{
	uint64_t start = core->auxv.headers & -core->page, bias;
	const Elf64_Phdr *first, *dynamic;
	struct loaded_headers program;
	const char *path;

	first = read_headers(core, start, &program) ? find_header(&program, PT_LOAD) : NULL;
	if (!first)
		return 0;
	core->paths = arena_new();
	path = core->paths ? read_path(core, core->auxv.program_path) : NULL;
	if (!path)
		return -ENOMEM;
	bias = start - (first->p_vaddr & -core->page);
	name_segments(core, &program, bias, path);
	dynamic = find_header(&program, PT_DYNAMIC);
	core->lists_files = !find_header(&program, PT_INTERP);
	return dynamic ? name_libraries(core, find_list(core, bias + dynamic->p_vaddr)) : 0;
}
