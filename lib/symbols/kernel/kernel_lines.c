// SPDX-License-Identifier: GPL-2.0
/*
 * Finds and reads the kernel's debug info. kallsyms has already named the function, so a frame is
 * found again by that name: neither KASLR nor where a module's sections were loaded comes into it.
 */
#include "kernel_lines.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "symbols/dso.h"
#include "util/base.h"
#include "util/str.h"

/* Under each of these, a folder named after the release holds modules or a link to a build tree. */
static const char *const module_trees[] = { SYSTEM_DEBUG_DIR "/lib/modules", "/lib/modules" };

/* Each row has what stands before and after the release. */
static const char *const kernel_paths[][2] = {
	{ SYSTEM_DEBUG_DIR "/boot/vmlinux-", "" },
	{ SYSTEM_DEBUG_DIR "/boot/vmlinux-", ".debug" },
	{ SYSTEM_DEBUG_DIR "/lib/modules/", "/vmlinux" },
	{ "/boot/vmlinux-", "" },
	{ "/lib/modules/", "/vmlinux" },
	{ "/lib/modules/", "/build/vmlinux" },
};

static int open_if_built_as(const char *path, const char *build_id)
{
	int fd = elf_file_open(AT_FDCWD, "%s", path);
	struct elf_file elf;

	if (fd < 0)
		return fd;
	if (!elf_file_summarise(fd, &elf) && elf.has_dwarf && !strcmp(elf.build_id.hex, build_id))
		return fd;
	close(fd);
	return -ESTALE;
}

/* The file of "nf_nat" may be "nf-nat.ko.xz", and the kernel's "vmlinux-6.1.0". */
static bool is_file_of(const char *file, const char *module)
{
	if (!module)
		return str_starts_with(file, "vmlinux");
	for (; *module; file++, module++) {
		if (*file != *module && !(*file == '-' && *module == '_'))
			return false;
	}
	return str_starts_with(file, ".ko");
}

static int search_tree(const char *top, const char *module, const char *build_id)
{
	char *tops[] = { (char *)top, NULL };
	FTS *tree = fts_open(tops, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	int fd = -ENOENT;

	if (!tree)
		return fd;
	for (FTSENT *entry; fd < 0 && (entry = fts_read(tree));) {
		if (is_file_of(entry->fts_name, module))
			fd = open_if_built_as(entry->fts_path, build_id);
	}
	fts_close(tree);
	return fd;
}

static int search_system(const char *module, const char *build_id)
{
	struct utsname system;
	char path[PATH_MAX];
	int fd = -ENOENT;

	if (uname(&system))
		return fd;
	for (size_t i = 0; !module && fd < 0 && i < ARRAY_SIZE(kernel_paths); i++) {
		snprintf(path, sizeof(path), "%s%s%s", kernel_paths[i][0], system.release,
			 kernel_paths[i][1]);
		fd = open_if_built_as(path, build_id);
	}
	for (size_t i = 0; module && fd < 0 && i < ARRAY_SIZE(module_trees); i++) {
		snprintf(path, sizeof(path), "%s/%s", module_trees[i], system.release);
		fd = search_tree(path, module, build_id);
	}
	return fd;
}

struct kernel_lines *kernel_lines_open(struct dsos *dsos, const char *module, const char *build_id)
{
	const struct debug_places *places = &dsos->places;
	struct debug_wanted wanted = { .root = -1, .build_id = build_id };
	char name[NAME_MAX];
	int fd;

	if (!build_id)
		return NULL;
	snprintf(name, sizeof(name), "%s%s", module ? module : "vmlinux", module ? ".ko" : "");
	wanted.path = name;
	fd = debug_file_find(places, &wanted);
	for (size_t i = 0; fd < 0 && i < places->dir_count; i++)
		fd = search_tree(places->dirs[i], module, build_id);
	if (fd < 0)
		fd = search_system(module, build_id);
	if (fd < 0)
		return NULL;
	/* The handle is a struct dso. */
	return (struct kernel_lines *)dso_new(dsos, &dsos->kernel_files, name, fd);
}

void kernel_lines_refine(struct kernel_lines *lines, struct frame *frame)
{
	const char *function = frame_function(frame);
	struct symbolizer *symbolizer = function ? dso_symbolizer((struct dso *)lines) : NULL;
	struct frame refined = { 0 };
	uint64_t start;
	bool found;

	if (!symbolizer || !frame->displacement)
		return;
	if (*function == '.')
		found = symbolizer_find_section(symbolizer, function, &start);
	else
		found = symbolizer_find_function(symbolizer, function, frame->displacement, &start);
	if (!found)
		return;
	symbolizer_describe(symbolizer, start + frame->displacement, &refined);
	if (!refined.line_count || !refined.lines[0].file)
		return;
	/* Of a function's aliases, keep the one that the rest of the report uses. */
	if (*function != '.')
		((struct line *)refined.lines)[refined.line_count - 1].function = function;
	else
		frame->displacement = refined.displacement;
	frame->lines = refined.lines;
	frame->line_count = refined.line_count;
}
