// SPDX-License-Identifier: GPL-2.0
/*
 * Reads a core's ELF header and its list of mappings. libelf does not serve here: the kernel puts a
 * large count of segments at the very end of the file, which a truncated core has lost.
 */
#include <stdlib.h>
#include <unistd.h>

#include "core_dump.h"
#include "util/array.h"
#include "util/base.h"
#include "util/search.h"

#define HEADER_BATCH 256
#define DELETED_MARK " (deleted)"

/* NT_FILE has a count and a unit of offsets, then one of these for each mapping, then the paths. */
struct file_note_entry {
	uint64_t start, end, offset;
};

static const struct {
	const char *magic, *advice;
} other_formats[] = {
	{ "KDUMP   ", "it is a dump of a kernel, which crash and drgn read" },
	{ "makedumpfile", "it is a dump of a kernel, which crash and drgn read" },
	{ "ProblemType:", "it is a report of Apport's: apport-unpack FILE DIR gives DIR/CoreDump" },
};

int core_read(int fd, uint64_t offset, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t length =
			pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (length <= 0)
			return length ? error_from_errno() : -ENODATA;
		done += (size_t)length;
	}
	return 0;
}

int core_damaged(const struct core_dump *core, const char *flaw, struct error *error)
{
	error_write(error, false, "%s is truncated or damaged: %s", core->name, flaw);
	if (core->damage[0])
		error_append(error, ", since %s", core->damage);
	error_append(error, "\n  copy it again, or take another with enough room on the disk");
	return -EBADMSG;
}

static int refuse_format(const char *name, const char *head, size_t size, struct error *error)
{
	const char *advice =
		"gcore PID writes one; for a snapshot or a recording, use perf-prof report";

	for (size_t i = 0; i < ARRAY_SIZE(other_formats); i++) {
		size_t length = strlen(other_formats[i].magic);

		if (size >= length && !memcmp(head, other_formats[i].magic, length))
			advice = other_formats[i].advice;
	}
	return error_set(error, -ENOEXEC, "%s is %snot a process's core file\n  %s", name,
			 size ? "" : "empty, and so ", advice);
}

int core_headers_check(const char *name, const void *head, size_t size, struct error *error)
{
	const struct arch *arch;
	Elf64_Ehdr header;

	if (size < SELFMAG || memcmp(head, ELFMAG, SELFMAG) != 0)
		return refuse_format(name, head, size, error);
	if (size < sizeof(header))
		return core_damaged(&(struct core_dump){ name }, "it ends in its header", error);
	memcpy(&header, head, sizeof(header));
	if (header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_type != ET_CORE)
		return error_set(error, -ENOEXEC,
				 "%s is a program or a library, and not a core file\n"
				 "  name the core file alone, or a running process with -p PID",
				 name);
	if (header.e_ident[EI_CLASS] != ELFCLASS64)
		return error_set(
			error, -ENOTSUP,
			"%s is the core of a 32-bit process, and only 64-bit ones can be read",
			name);
	arch = header.e_ident[EI_DATA] == ELFDATA2LSB ? arch_of_machine(header.e_machine) : NULL;
	if (!arch)
		return error_set(
			error, -ENOTSUP,
			"%s is from another processor, and only x86-64 and arm64 can be read",
			name);
	if (arch != arch_native())
		return error_set(error, -ENOTSUP,
				 "%s is from another processor\n  read it with perf-prof for %s",
				 name, arch == &arch_arm64 ? "arm64" : "x86-64");
	return 0;
}

/* The kernel's notes follow its program headers, which tells their count if the end is lost. */
static uint64_t count_headers(const struct core_dump *core, const Elf64_Ehdr *header)
{
	Elf64_Shdr section;
	Elf64_Phdr first;

	if (header->e_phnum != PN_XNUM)
		return header->e_phnum;
	if (header->e_shoff && !core_read(core->fd, header->e_shoff, &section, sizeof(section)))
		return section.sh_info;
	if (core_read(core->fd, header->e_phoff, &first, sizeof(first)) || first.p_type != PT_NOTE)
		return UINT64_MAX;
	return (first.p_offset - header->e_phoff) / sizeof(first);
}

static int add_header(struct core_dump *core, const Elf64_Phdr *header, struct error *error)
{
	uint64_t left = core->size - MIN(header->p_offset, core->size);

	if (header->p_type == PT_NULL)
		return core_damaged(core, "its list of segments has a gap", error);
	if (header->p_type == PT_NOTE && header->p_filesz > left)
		return core_damaged(core, "it ends before its list of threads and files does",
				    error);
	if (header->p_type == PT_NOTE)
		return range_list_add(&core->notes, header->p_offset,
				      header->p_offset + header->p_filesz);
	/* [vsyscall] lies above user space. */
	if (header->p_type != PT_LOAD || !header->p_memsz || header->p_vaddr >= MAX_USER_ADDRESS)
		return 0;
	return ARRAY_PUSH(core->segments, core->segment_count, core->segment_capacity,
			  (struct core_segment){ .start = header->p_vaddr,
						 .end = header->p_vaddr + header->p_memsz,
						 .flags = header->p_flags,
						 .offset = header->p_offset,
						 .dumped = header->p_filesz,
						 .size = MIN(header->p_filesz, left) });
}

int core_headers_read(struct core_dump *core, struct error *error)
{
	Elf64_Phdr batch[HEADER_BATCH];
	Elf64_Ehdr header;
	uint64_t count;
	int err = core_read(core->fd, 0, &header, sizeof(header));

	if (err)
		return err;
	count = count_headers(core, &header);
	if (header.e_phentsize != sizeof(*batch) || header.e_phoff > core->size ||
	    count > (core->size - header.e_phoff) / sizeof(*batch))
		return core_damaged(core, "its list of segments does not fit in it", error);
	/* The kernel writes no table of sections, but for the one entry that holds a large count.
	 */
	core->is_from_gdb = header.e_shoff && header.e_shnum != 1;
	for (uint64_t i = 0; !err && i < count; i++) {
		if (i % HEADER_BATCH == 0)
			err = core_read(core->fd, header.e_phoff + i * sizeof(*batch), batch,
					MIN(HEADER_BATCH, count - i) * sizeof(*batch));
		if (!err)
			err = add_header(core, &batch[i % HEADER_BATCH], error);
	}
	return err;
}

static size_t segment_after(const struct core_segment *segments, size_t count, uint64_t address)
{
	return SEARCH_FIRST(i, count, segments[i].end > address);
}

struct core_segment *core_segment_at(const struct core_dump *core, uint64_t address)
{
	size_t at = segment_after(core->segments, core->segment_count, address);

	if (at == core->segment_count || core->segments[at].start > address)
		return NULL;
	return &core->segments[at];
}

int core_read_memory(const struct core_dump *core, uint64_t address, void *bytes, size_t size)
{
	int err = 0;

	for (size_t done = 0, length; !err && done < size; done += length) {
		const struct core_segment *segment = core_segment_at(core, address + done);
		uint64_t at = segment ? address + done - segment->start : 0;

		if (!segment || at >= segment->size)
			return -EFAULT;
		length = MIN(size - done, segment->size - at);
		err = core_read(core->fd, segment->offset + at, (char *)bytes + done, length);
	}
	return err;
}

static int compare_segments(const void *left, const void *right)
{
	const struct core_segment *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

/* Segments that share their bytes could make a small file take any time to read. */
static int sort_segments(struct core_dump *core, struct error *error)
{
	uint64_t end = 0, room = core->size;

	if (!core->segment_count)
		return core_damaged(core, "it has no memory", error);
	qsort(core->segments, core->segment_count, sizeof(*core->segments), compare_segments);
	for (size_t i = 0; i < core->segment_count; i++) {
		struct core_segment *segment = &core->segments[i];

		if (segment->start >= segment->end || segment->end > MAX_USER_ADDRESS ||
		    (segment->start | segment->end) % core->page ||
		    segment->dumped > segment->end - segment->start)
			return core_damaged(core, "one of its segments has impossible bounds",
					    error);
		if (segment->start < end || segment->size > room)
			return core_damaged(core, "its segments overlap", error);
		segment->size -= segment->size % core->page;
		room -= segment->size;
		end = segment->end;
	}
	return 0;
}

static bool cut_deleted_mark(char *path)
{
	size_t length = strlen(path), mark = strlen(DELETED_MARK);

	if (length <= mark || strcmp(path + length - mark, DELETED_MARK) != 0)
		return false;
	path[length - mark] = '\0';
	return true;
}

/* Only the first `sorted` segments are in order. */
static int add_path(struct core_dump *core, size_t sorted, const struct file_note_entry *entry,
		    char *path)
{
	size_t at = segment_after(core->segments, sorted, entry->start);
	struct core_segment *segment = &core->segments[at];

	if (at == sorted || segment->start >= entry->end) {
		segment = ARRAY_APPEND(core->segments, core->segment_count, core->segment_capacity);
		if (!segment)
			return -ENOMEM;
		*segment = (struct core_segment){ entry->start, entry->end, PF_R,
						  .has_no_header = true };
	}
	if (segment->start == entry->start) {
		segment->is_deleted = cut_deleted_mark(path);
		segment->path = path;
		segment->path_offset = entry->offset;
	}
	return 0;
}

static int add_paths(struct core_dump *core, struct error *error)
{
	const uint64_t *words = (const void *)core->file_note;
	const struct file_note_entry *entries = (const void *)(words + 2);
	char *end = core->file_note + core->file_note_size, *path;
	size_t sorted = core->segment_count;
	int err = 0;

	if (core->file_note_size < 2 * sizeof(*words) ||
	    words[0] > (core->file_note_size - 2 * sizeof(*words)) / sizeof(*entries))
		return core_damaged(core, "its list of files has an impossible count", error);
	path = (char *)(entries + words[0]);
	for (size_t i = 0; !err && i < words[0]; i++) {
		struct file_note_entry entry = entries[i];
		char *path_end = memchr(path, '\0', (size_t)(end - path));

		if (!path_end)
			return core_damaged(core, "its list of files lacks a path", error);
		entry.offset *= words[1];
		err = add_path(core, sorted, &entry, path);
		path = path_end + 1;
	}
	return err;
}

int core_headers_arrange(struct core_dump *core, struct error *error)
{
	int err = sort_segments(core, error);

	if (err || !core->file_note)
		return err;
	core->lists_files = true;
	err = add_paths(core, error);
	return err ?: sort_segments(core, error);
}
