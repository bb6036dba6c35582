// SPDX-License-Identifier: GPL-2.0
/*
 * Searches for debug files by build id, then by the debug link, in the places where gdb looks. A
 * name proves nothing, so every candidate must show the build id or the link's checksum.
 */
#include "debug_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "elf_file.h"

struct debug_search {
	const struct debug_wanted *wanted;
	int root; /* AT_FDCWD, or the binary's own */
	const char *name; /* the last part of the binary's path */
	int folder_length; /* of what stands before it, with the slash */
	int found;
	char refused[PATH_MAX];
};

static uint32_t checksum(int fd)
{
	unsigned char block[1 << 14];
	uLong sum = crc32(0, NULL, 0);
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, block, sizeof(block), at)) > 0; at += size)
		sum = crc32(sum, block, (uInt)size);
	return (uint32_t)sum;
}

static bool same_build(const struct debug_wanted *wanted, int fd, const struct elf_file *file)
{
	if (wanted->build_id && file->build_id.hex[0])
		return !strcmp(wanted->build_id, file->build_id.hex);
	return wanted->link && checksum(fd) == wanted->link_checksum;
}

/* A mere copy of the stripped binary must not end the search, so a guess has to hold DWARF. */
__attribute__((format(printf, 3, 4))) static void
consider(struct debug_search *search, bool is_guess, const char *path_format, ...)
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
	fd = elf_file_open(search->root, "%s%s", search->root == AT_FDCWD ? "" : "./", path);
	if (fd < 0)
		return;
	if (!elf_file_summarise(fd, &file) && (file.has_dwarf || !is_guess)) {
		if (same_build(search->wanted, fd, &file)) {
			search->found = fd;
			return;
		}
		memcpy(search->refused, path, sizeof(path));
	}
	close(fd);
}

static void search_debug_dir(struct debug_search *search, const char *dir)
{
	const struct debug_wanted *wanted = search->wanted;
	const char *id = wanted->build_id;

	if (id && strlen(id) > 2) {
		consider(search, false, "%s/.build-id/%.2s/%s.debug", dir, id, id + 2);
		consider(search, false, "%s/%.2s/%s.debug", dir, id, id + 2);
	}
	if (wanted->link) {
		consider(search, false, "%s/%.*s%s", dir, search->folder_length, wanted->path,
			 wanted->link);
		consider(search, !strcmp(wanted->link, search->name), "%s/%s", dir, wanted->link);
	}
	consider(search, false, "%s/%s.debug", dir, search->name);
	consider(search, true, "%s/%s", dir, search->name);
	consider(search, true, "%s/%s", dir, wanted->path);
}

static void search_root(struct debug_search *search, int root)
{
	const struct debug_wanted *wanted = search->wanted;

	search->root = root;
	if (wanted->link) {
		consider(search, !strcmp(wanted->link, search->name), "%.*s%s",
			 search->folder_length, wanted->path, wanted->link);
		consider(search, false, "%.*s.debug/%s", search->folder_length, wanted->path,
			 wanted->link);
	}
	search_debug_dir(search, SYSTEM_DEBUG_DIR);
}

int debug_file_find(const struct debug_places *places, const struct debug_wanted *wanted)
{
	const char *slash = strrchr(wanted->path, '/');
	struct debug_search search = {
		.wanted = wanted,
		.root = AT_FDCWD,
		.name = slash ? slash + 1 : wanted->path,
		.found = -ENOENT,
	};

	if (!wanted->build_id && !wanted->link)
		return -ENOENT;
	search.folder_length = (int)(search.name - wanted->path);
	for (size_t i = 0; i < places->dir_count; i++)
		search_debug_dir(&search, places->dirs[i]);
	if (wanted->root >= 0)
		search_root(&search, wanted->root);
	search_root(&search, AT_FDCWD);
	if (search.found < 0 && search.refused[0])
		log_printf(places->notes,
			   "%s is not used, since it belongs to another build of %s\n"
			   "  --debug-dir names a folder with the right debug file",
			   search.refused, wanted->path);
	return search.found;
}
