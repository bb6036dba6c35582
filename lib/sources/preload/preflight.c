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
#include "code/needed_libs.h"
#include "util/base.h"
#include "util/str.h"

static const char *privilege_obstacle(int fd)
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

static const char *linking_obstacle(Elf *elf, bool interpreted)
{
	bool is_loader = false;
	GElf_Shdr header;
	Elf_Data *data = dynamic_entries(elf, &header);
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		const char *name = elf_strptr(elf, header.sh_link, entry.d_un.d_val);

		is_loader |= entry.d_tag == DT_SONAME && text_starts_with(name, "ld-linux");
		if (entry.d_tag != DT_NEEDED || !name)
			continue;
		if (!strcmp(name, "libc.so") || text_starts_with(name, "libc.musl"))
			return "it is built for musl, and the library for glibc";
		if (text_starts_with(name, "libasan.") || text_starts_with(name, "libtsan."))
			return "it is built with a sanitizer, whose runtime must be loaded first";
	}
	return interpreted || is_loader ? NULL : "it is statically linked, so it loads no library";
}

static const char *file_obstacle(int fd)
{
	const struct processor *processor = processor_native();
	struct elf_summary summary;
	const char *obstacle;
	Elf *elf;

	/* A script's interpreter has its chance to say hello. */
	if (elf_file_summarise(fd, &summary))
		return NULL;
	if (summary.class != ELFCLASS64 || !processor || summary.machine != processor->machine)
		return "it is built for another kind of processor than the library";
	elf = elf_begin(fd, ELF_C_READ, NULL);
	obstacle = elf ? linking_obstacle(elf, summary.interpreted) : NULL;
	elf_end(elf);
	return obstacle ? obstacle : privilege_obstacle(fd);
}

const char *preload_obstacle(const char *program)
{
	char path[PATH_MAX];
	int fd = command_locate(program, path) ? elf_file_open(AT_FDCWD, "%s", path) : -1;
	const char *obstacle;

	if (fd < 0)
		return NULL;
	obstacle = file_obstacle(fd);
	close(fd);
	return obstacle;
}

/* A lone reallocarray() or valloc() is a stand-in that ends in malloc(), and no allocator. */
static int is_allocator(void *context UNUSED, const char *name,
			const struct code_function *code UNUSED)
{
	struct heap_symbol symbol = heap_symbol_of(name);

	return symbol.function && symbol.function->action == HEAP_ALLOCATES &&
	       (symbol.allocator || !strcmp(name, "malloc"));
}

bool preload_misses_allocator(int fd)
{
	struct code_file file;
	bool misses = !code_file_open(&file, fd, processor_native()) &&
		      (code_file_visit(&file, NULL, NULL, -1, is_allocator, NULL) ||
		       heap_is_hidden_in(&file));

	code_file_close(&file);
	return misses;
}
