// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the programs and libraries of a core. The core has the first page of each, with its program
 * headers and its build id. A file is used only if it agrees with that page. Where none does, the
 * page itself stands in: it tells where the globals are, and leads to a debug file.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core_dump.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

#define MAX_LISTED 8
#define MAX_SHOWN_PATH 200

struct binary_search {
	const struct debug_places *places;
	const char *path;
	/* This is the start of the file as the core has it, and its summary. */
	union {
		Elf64_Ehdr header;
		char bytes[MIN_CORE_PAGE];
	} page;
	struct elf_file wanted;
	int found;
	bool has_other_build;
};

/* The files that were not found, for one note. */
struct absent_files {
	size_t count;
	struct error list;
};

void core_append_path(struct error *message, const char *path)
{
	char text[MAX_SHOWN_PATH + 1] = "";
	FILE *out = fmemopen(text, MAX_SHOWN_PATH, "w");

	if (!out)
		return;
	str_print(out, path);
	fclose(out);
	error_append(message, "%s", text);
}

/* The kernel's own file systems have regular files that an open or a read disturbs. */
int core_open_named(const char *path)
{
	static const uint32_t kernel_types[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC, DEBUGFS_MAGIC,
						 TRACEFS_MAGIC };
	struct statfs system;

	if (statfs(path, &system))
		return error_from_errno();
	for (size_t i = 0; i < ARRAY_SIZE(kernel_types); i++) {
		if ((uint32_t)system.f_type == kernel_types[i])
			return -ENOEXEC;
	}
	return elf_file_open(AT_FDCWD, "%s", path);
}

/* patchelf keeps the build id, and moves the segments. */
static bool has_same_layout(const struct elf_file *a, const struct elf_file *b)
{
	for (size_t i = 0; i < a->segment_count; i++) {
		if (a->segments[i].address != b->segments[i].address ||
		    a->segments[i].file_offset != b->segments[i].file_offset ||
		    a->segments[i].file_size != b->segments[i].file_size)
			return false;
	}
	return a->segment_count == b->segment_count;
}

/* A debug file has the build id too, and may have the program headers. */
static bool is_debug_only(struct elf_file *file)
{
	bool has_sections = false, has_contents = false;

	if (elf_file_begin(file))
		return true;
	ELF_FOREACH_SECTION(section, file) {
		has_sections = true;
		has_contents |=
			section.header.sh_flags & SHF_ALLOC && section.header.sh_type != SHT_NOTE;
	}
	elf_file_release(file);
	return has_sections && !has_contents;
}

/* Without a build id in the first page, that whole page must be the same. */
static bool is_same_build(const struct binary_search *search, const struct elf_file *file)
{
	char page[sizeof(search->page)] = "";

	if (search->wanted.build_id.hex[0])
		return !strcmp(search->wanted.build_id.hex, file->build_id.hex);
	return pread(file->fd, page, sizeof(page), 0) > 0 &&
	       !memcmp(page, search->page.bytes, sizeof(page));
}

__attribute__((format(printf, 2, 3))) static void try_path(struct binary_search *search,
							   const char *path_format, ...)
{
	struct elf_file file;
	char path[PATH_MAX];
	va_list arguments;
	int fd;

	if (search->found >= 0)
		return;
	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	fd = core_open_named(path);
	if (fd < 0)
		return;
	if (!elf_file_summarise(fd, &file) && !is_debug_only(&file)) {
		if (is_same_build(search, &file) && has_same_layout(&search->wanted, &file)) {
			search->found = fd;
			return;
		}
		search->has_other_build = true;
	}
	close(fd);
}

static void try_folder(struct binary_search *search, const char *folder)
{
	const char *id = search->wanted.build_id.hex;

	if (strlen(id) > 2) {
		try_path(search, "%s/.build-id/%.2s/%s", folder, id, id + 2);
		try_path(search, "%s/.build-id/%.2s/%s.debug", folder, id, id + 2);
		try_path(search, "%s/%.2s/%s", folder, id, id + 2);
		try_path(search, "%s/%.2s/%s.debug", folder, id, id + 2);
	}
	try_path(search, "%s/%s", folder, search->path);
	try_path(search, "%s/%s", folder, basename(search->path));
}

static void find_file(struct binary_search *search)
{
	try_path(search, "%s", search->path);
	for (size_t i = 0; i < search->places->dir_count; i++)
		try_folder(search, search->places->dirs[i]);
	try_folder(search, SYSTEM_DEBUG_DIR);
}

/* Returns a file in memory with the first page, which says that it has no sections; or -errno. */
static int make_stand_in(const struct binary_search *search)
{
	Elf64_Ehdr header = search->page.header;
	int fd = memfd_create("first page", MFD_CLOEXEC), err;

	if (fd < 0)
		return error_from_errno();
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	if (pwrite(fd, &search->page, sizeof(search->page), 0) > 0 &&
	    pwrite(fd, &header, sizeof(header), 0) > 0)
		return fd;
	err = error_from_errno();
	close(fd);
	return err;
}

/*
 * A program may map an ELF file as mere data. One that is loaded has its last segment where the
 * headers say, in a mapping of its own.
 */
static bool is_loaded(const struct core_dump *core, const struct core_segment *first,
		      const struct elf_file *file, uint64_t bias)
{
	for (size_t i = file->segment_count; i--;) {
		const struct elf_segment *last = &file->segments[i];
		const struct core_segment *mapped = core_segment_at(core, bias + last->address);

		if (!last->file_size)
			continue;
		return mapped && str_equal(mapped->path, first->path) &&
		       mapped->path_offset + (bias + last->address - mapped->start) ==
			       last->file_offset &&
		       (mapped != first || first->flags & PF_X);
	}
	return false;
}

static void claim_segments(struct core_dump *core, struct core_segment *first,
			   struct core_binary *binary)
{
	const struct loaded_file *file = binary->loaded.file;
	uint64_t bias = binary->loaded.bias;
	GElf_Phdr header;

	ELF_FOREACH_SEGMENT(header, file->code) {
		if (header.p_type != PT_LOAD || !(header.p_flags & PF_W))
			continue;
		if (!binary->writable.end)
			binary->writable.start = (bias + header.p_vaddr) & -core->page;
		binary->writable.end = roundup(bias + header.p_vaddr + header.p_memsz, core->page);
	}
	first->binary = binary;
	for (struct core_segment *each = first + 1;
	     each < core->segments + core->segment_count && each->start < bias + file->image.end;
	     each++) {
		if (str_equal(each->path, first->path))
			each->binary = binary;
	}
}

static void list_absent(struct absent_files *absent, const struct binary_search *search)
{
	const char *id = search->wanted.build_id.hex;

	if (absent->count++ >= MAX_LISTED)
		return;
	error_append(&absent->list, "\n  ");
	core_append_path(&absent->list, search->path);
	error_append(&absent->list,
		     search->has_other_build ? " is another build here" : " is not here");
	if (*id)
		error_append(&absent->list, " (the core has build id %s)", id);
}

/* Takes the descriptor of the stand-in. */
static int add_binary(struct core_dump *core, struct file_cache *cache, struct core_segment *first,
		      struct binary_search *search, struct absent_files *absent)
{
	struct core_binary *binary = &core->binaries[core->binary_count];
	struct process_files *files = &core->image->files;
	uint64_t bias = first->start - (search->wanted.segments[0].address & -core->page);
	struct mapped_code code = { .bias = bias };
	int fd = search->wanted.fd, err;

	find_file(search);
	if (search->found >= 0) {
		close(fd);
		fd = search->found;
	} else if (file_role_of(first->path) != FILE_AGENT) {
		list_absent(absent, search);
	}
	err = dsos_adopt(cache->dsos, first->path, fd, &code);
	if (!err)
		err = process_files_add(files, cache, &code);
	if (err)
		return err == -ENOEXEC ? 0 : err;
	*binary = (struct core_binary){ files->files[files->count - 1], search->found >= 0 };
	core->binary_count++;
	claim_segments(core, first, binary);
	if (range_holds(binary->loaded.file->image, core->auxv.entry - bias)) {
		binary->loaded.is_program = files->files[files->count - 1].is_program = true;
		snprintf(core->facts->command, sizeof(core->facts->command), "%s", first->path);
	}
	return 0;
}

static int consider_segment(struct core_dump *core, struct file_cache *cache,
			    struct core_segment *first, struct absent_files *absent)
{
	struct binary_search search = { dsos_places(cache->dsos), first->path, .found = -1 };
	struct elf_file *wanted = &search.wanted;
	int fd = core_read(core->fd, first->offset, &search.page, sizeof(search.page));

	if (fd || memcmp(search.page.bytes, ELFMAG, SELFMAG) != 0)
		return fd;
	fd = make_stand_in(&search);
	if (fd < 0)
		return fd;
	if (!elf_file_summarise(fd, wanted) && wanted->arch == arch_native() &&
	    is_loaded(core, first, wanted,
		      first->start - (wanted->segments[0].address & -core->page)))
		return add_binary(core, cache, first, &search, absent);
	close(fd);
	return 0;
}

int core_binaries_load(struct core_dump *core, struct file_cache *cache, const struct log *notes)
{
	struct absent_files absent = { 0 };
	uint64_t end = 0;
	int err = 0;

	core->binaries = calloc(MIN(core->segment_count, MAX_BINARIES), sizeof(*core->binaries));
	/* Unlike a live process, a core may have no files, and loops over them take an end pointer.
	 */
	if (!core->binaries ||
	    ARRAY_RESERVE(core->image->files.files, core->image->files.capacity, 1))
		return -ENOMEM;
	for (size_t i = 0; !err && i < core->segment_count && core->binary_count < MAX_BINARIES;
	     i++) {
		struct core_segment *segment = &core->segments[i];

		if (segment->start < end || !segment->path || segment->path_offset ||
		    !segment->size)
			continue;
		err = consider_segment(core, cache, segment, &absent);
		if (segment->binary)
			end = segment->binary->loaded.bias +
			      segment->binary->loaded.file->image.end;
	}
	if (absent.count > MAX_LISTED)
		error_append(&absent.list, "\n  and %zu more", absent.count - MAX_LISTED);
	if (!err && absent.count)
		log_printf(
			notes,
			"some files of %s were not found, so their globals and types may lack names:%s\n"
			"  --debug-dir names a folder with copies of them, or the root that they ran in",
			core->name, absent.list.text);
	return err;
}
