// SPDX-License-Identifier: GPL-2.0
/* Looks at a program as the kernel and the loader will. */
#include "preflight.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "allocators/allocator_api.h"
#include "elf/elf_file.h"
#include "elf/needed_libs.h"
#include "elf/program_check.h"
#include "util/base.h"

static const char *check_privilege(int fd)
{
	struct statvfs mount;
	struct stat file;

	if (fstat(fd, &file) || (!fstatvfs(fd, &mount) && mount.f_flag & ST_NOSUID) ||
	    prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0)
		return NULL;
	if (file.st_mode & S_ISUID && file.st_uid != getuid())
		return "it is setuid, so the loader ignores LD_PRELOAD";
	if (file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != getgid())
		return "it is setgid, so the loader ignores LD_PRELOAD";
	if (getuid() && fgetxattr(fd, "security.capability", NULL, 0) > 0)
		return "it has file capabilities, so the loader ignores LD_PRELOAD";
	return NULL;
}

static int open_file(const char *path)
{
	return elf_file_open(AT_FDCWD, "%s", path);
}

static long read_file(int fd, void *bytes, size_t size, uint64_t offset)
{
	return pread(fd, bytes, size, (off_t)offset);
}

const char *preflight_reason(unsigned int obstacle)
{
	static const char *const reasons[ABI_OBSTACLES] = {
		[ABI_STATIC] = "it is statically linked, so it loads no library",
		[ABI_ENVIRONMENT_CLEARED] = "it did not load the library\n"
					    "  it was started without LD_PRELOAD or " ABI_VARIABLE
					    " in its environment",
		[ABI_FOREIGN] = "it is built for another kind of processor than the library",
		[ABI_MUSL] = "it is built for musl, and the library for glibc",
		[ABI_SANITIZER] =
			"it is built with a sanitizer, whose runtime must be loaded first",
		[ABI_LIBRARY_UNREADABLE] =
			"it cannot read " ABI_LIBRARY ", from its root or as its user",
		[ABI_FILTERED] = "it has a seccomp filter that forbids the library's system calls",
	};

	return obstacle < ABI_OBSTACLES ? reasons[obstacle] : NULL;
}

const char *preflight_check(const char *program)
{
	struct program_reader reader = { open_file, read_file, close };
	struct elf_file summary;
	const char *reason;
	char path[PATH_MAX];
	int fd = command_locate(program, path) ? open_file(path) : -1;

	if (fd < 0)
		return NULL;
	reason = preflight_reason(program_check(&reader, path));
	/* The kernel ignores the privileges of a script. */
	if (!reason && !elf_file_summarise(fd, &summary))
		reason = check_privilege(fd);
	close(fd);
	return reason;
}

/* A lone reallocarray() or valloc() is a wrapper of malloc(), and no allocator. */
static int note_allocator(void *context, const char *name, const struct code_function *code UNUSED)
{
	struct heap_symbol symbol = heap_symbol_of(name);
	const char **allocator = context;

	if (!symbol.function || symbol.function->action != HEAP_ALLOCATES ||
	    (!symbol.allocator && strcmp(name, "malloc") != 0))
		return 0;
	*allocator = symbol.allocator ?: "malloc";
	return !heap_first_mapping(*allocator);
}

const char *preflight_linked_allocator(int fd)
{
	const char *allocator = NULL;
	struct elf_file file;

	if (!elf_file_init(&file, fd, arch_native())) {
		elf_file_visit_functions(&file, NULL, NULL, -1, note_allocator, &allocator);
		allocator = allocator ?: heap_is_hidden_in(&file);
	}
	elf_file_release(&file);
	return allocator;
}

const char *preflight_refusal(const char *program)
{
	const char *reason = preflight_check(program), *allocator;
	char path[PATH_MAX];
	int fd = !reason && command_locate(program, path) ? open_file(path) : -1;

	if (fd < 0)
		return reason;
	allocator = preflight_linked_allocator(fd);
	close(fd);
	return allocator && !heap_first_mapping(allocator) ? "it has an allocator linked in" : NULL;
}
