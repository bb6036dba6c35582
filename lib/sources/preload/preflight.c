/* Looks at a program as the kernel and the loader will. */
#include "preflight.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "code/allocator_api.h"
#include "code/code_file.h"
#include "code/needed_libs.h"
#include "util/base.h"
#include "util/str.h"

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

/* The entries of the dynamic section, and its header; or NULL. */
static Elf_Data *dynamic_entries(Elf *elf, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type == SHT_DYNAMIC)
			return elf_getdata(section, NULL);
	}
	return NULL;
}

static const char *check_linking(Elf *elf, bool interpreted)
{
	bool is_loader = false;
	GElf_Shdr header;
	Elf_Data *data = dynamic_entries(elf, &header);
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		const char *name = elf_strptr(elf, header.sh_link, entry.d_un.d_val);

		is_loader |= entry.d_tag == DT_SONAME && str_starts_with(name, "ld-linux");
		if (entry.d_tag != DT_NEEDED || !name)
			continue;
		if (!strcmp(name, "libc.so") || str_starts_with(name, "libc.musl"))
			return "it is built for musl, and the library for glibc";
		if (str_starts_with(name, "libasan.") || str_starts_with(name, "libtsan."))
			return "it is built with a sanitizer, whose runtime must be loaded first";
	}
	return interpreted || is_loader ? NULL : "it is statically linked, so it loads no library";
}

static const char *check_file(int fd)
{
	const struct arch *arch = arch_native();
	struct elf_summary summary;
	const char *reason;
	Elf *elf;

	/* A script's interpreter may still load the library. */
	if (elf_file_summarise(fd, &summary))
		return NULL;
	if (summary.class != ELFCLASS64 || !arch || summary.machine != arch->machine)
		return "it is built for another kind of processor than the library";
	elf = elf_begin(fd, ELF_C_READ, NULL);
	reason = elf ? check_linking(elf, summary.interpreted) : NULL;
	elf_end(elf);
	return reason ? reason : check_privilege(fd);
}

static int open_program(const char *program)
{
	char path[PATH_MAX];

	return command_locate(program, path) ? elf_file_open(AT_FDCWD, "%s", path) : -1;
}

const char *preflight_check(const char *program)
{
	int fd = open_program(program);
	const char *reason;

	if (fd < 0)
		return NULL;
	reason = check_file(fd);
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
	struct code_file file;

	if (!code_file_open(&file, fd, arch_native())) {
		code_file_visit(&file, NULL, NULL, -1, note_allocator, &allocator);
		allocator = allocator ?: heap_is_hidden_in(&file);
	}
	code_file_close(&file);
	return allocator;
}

const char *preflight_refusal(const char *program)
{
	const char *reason = preflight_check(program), *allocator;
	int fd = reason ? -1 : open_program(program);

	if (fd < 0)
		return reason;
	allocator = preflight_linked_allocator(fd);
	close(fd);
	return allocator && !heap_first_mapping(allocator) ? "it has an allocator linked in" : NULL;
}
