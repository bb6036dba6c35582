// SPDX-License-Identifier: GPL-2.0
/* Finds the list as a debugger does: from the auxiliary vector to DT_DEBUG, and on to r_debug. */
#include "load_names.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proc/proc.h"
#include "util/slurp.h"

/* These end a walk through memory that has been damaged. */
#define MAX_DYNAMIC_ENTRIES 4096
#define MAX_LIBRARIES 8192

static bool read_at(int memory, uint64_t address, void *value, size_t size)
{
	return pread(memory, value, size, (off_t)address) == (ssize_t)size;
}

/* Returns the address of the program's dynamic section, or 0. */
static uint64_t find_dynamic(pid_t pid, int memory)
{
	size_t size = 0;
	Elf64_auxv_t *vector = (void *)slurp(AT_FDCWD, &size, "/proc/%d/auxv", pid);
	uint64_t headers = 0, bias = 0, dynamic = 0;
	uint16_t count = 0;
	Elf64_Phdr header;

	for (size_t i = 0; vector && i < size / sizeof(*vector); i++) {
		if (vector[i].a_type == AT_PHDR)
			headers = vector[i].a_un.a_val;
		if (vector[i].a_type == AT_PHNUM)
			count = (uint16_t)vector[i].a_un.a_val;
	}
	free(vector);
	for (size_t i = 0; i < count; i++) {
		if (!read_at(memory, headers + i * sizeof(header), &header, sizeof(header)))
			return 0;
		if (header.p_type == PT_PHDR)
			bias = headers - header.p_vaddr;
		if (header.p_type == PT_DYNAMIC)
			dynamic = header.p_vaddr;
	}
	return dynamic ? bias + dynamic : 0;
}

/* Returns the address of the first entry of the list, or 0. */
static uint64_t find_list(pid_t pid, int memory)
{
	uint64_t dynamic = find_dynamic(pid, memory);
	struct r_debug debug;
	Elf64_Dyn entry;

	for (size_t i = 0; dynamic && i < MAX_DYNAMIC_ENTRIES; i++) {
		if (!read_at(memory, dynamic + i * sizeof(entry), &entry, sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == DT_DEBUG &&
		    read_at(memory, entry.d_un.d_ptr, &debug, sizeof(debug)))
			return (uintptr_t)debug.r_map;
	}
	return 0;
}

void load_names_visit(pid_t pid, load_name_visitor *visit, void *context)
{
	struct link_map library;
	char path[PATH_MAX];
	uint64_t next;
	int memory = process_open(pid, "mem", O_RDONLY);

	if (memory < 0)
		return;
	next = find_list(pid, memory);
	for (int i = 0; next && i < MAX_LIBRARIES; i++) {
		ssize_t length;

		if (!read_at(memory, next, &library, sizeof(library)))
			break;
		length = pread(memory, path, sizeof(path), (off_t)(uintptr_t)library.l_name);
		if (length > 0 && memchr(path, '\0', (size_t)length))
			visit(context, library.l_addr, path);
		next = (uintptr_t)library.l_next;
	}
	close(memory);
}
