/* Looks at a program as the kernel and the loader will. */
#include "capture/preload_obstacles.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "symbols/elf_file.h"
#include "util/base.h"

#ifdef __aarch64__
#define OWN_MACHINE EM_AARCH64
#else
#define OWN_MACHINE EM_X86_64
#endif

static const char *const allocators[] = {
	"malloc",	 "je_malloc", "_rjem_malloc", "je_mallocx",
	"_rjem_mallocx", "tc_malloc", "mi_malloc",    "mi_malloc_aligned",
};

static int open_program(const char *name)
{
	const char *folders = getenv("PATH") ?: "/bin:/usr/bin";

	if (strchr(name, '/'))
		return elf_file_open(AT_FDCWD, "%s", name);
	for (;; folders++) {
		int length = (int)strcspn(folders, ":");
		char path[PATH_MAX];
		int fd;

		snprintf(path, sizeof(path), "%.*s%s%s", length, folders, length ? "/" : "", name);
		fd = access(path, X_OK) ? -1 : elf_file_open(AT_FDCWD, "%s", path);
		folders += length;
		if (fd >= 0 || !*folders)
			return fd;
	}
}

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

/* The next section of this type, with its header and its data. */
static Elf_Scn *next_section(Elf *elf, Elf_Scn *section, GElf_Word type, GElf_Shdr *header,
			     Elf_Data **data)
{
	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, header) && header->sh_type == type &&
		    (*data = elf_getdata(section, NULL)))
			break;
	}
	return section;
}

static bool starts_with(const char *text, const char *start)
{
	return text && !strncmp(text, start, strlen(start));
}

static const char *linking_obstacle(Elf *elf, bool interpreted)
{
	bool is_loader = false;
	GElf_Shdr header;
	Elf_Data *data;
	GElf_Dyn entry;

	if (!next_section(elf, NULL, SHT_DYNAMIC, &header, &data))
		data = NULL;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		const char *name = elf_strptr(elf, header.sh_link, entry.d_un.d_val);

		is_loader |= entry.d_tag == DT_SONAME && starts_with(name, "ld-linux");
		if (entry.d_tag != DT_NEEDED || !name)
			continue;
		if (!strcmp(name, "libc.so") || starts_with(name, "libc.musl"))
			return "it is built for musl, and the library for glibc";
		if (starts_with(name, "libasan.") || starts_with(name, "libtsan."))
			return "it is built with a sanitizer, whose runtime must be loaded first";
	}
	return interpreted || is_loader ? NULL : "it is statically linked, so it loads no library";
}

static const char *file_obstacle(int fd)
{
	struct elf_summary summary;
	const char *obstacle;
	Elf *elf;

	/* A script's interpreter has its chance to say hello. */
	if (elf_file_summarise(fd, &summary))
		return NULL;
	if (summary.class != ELFCLASS64 || summary.machine != OWN_MACHINE)
		return "it is built for another kind of processor than the library";
	elf = elf_begin(fd, ELF_C_READ, NULL);
	obstacle = elf ? linking_obstacle(elf, summary.interpreted) : NULL;
	elf_end(elf);
	return obstacle ? obstacle : privilege_obstacle(fd);
}

const char *preload_obstacle(const char *program)
{
	int fd = open_program(program);
	const char *obstacle;

	if (fd < 0)
		return NULL;
	obstacle = file_obstacle(fd);
	close(fd);
	return obstacle;
}

static const char *defined_allocator(Elf *elf, GElf_Word table)
{
	GElf_Shdr header;
	Elf_Data *data;
	GElf_Sym symbol;

	if (!next_section(elf, NULL, table, &header, &data))
		return NULL;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name;

		if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
			continue;
		name = elf_strptr(elf, header.sh_link, symbol.st_name);
		for (size_t a = 0; name && a < ARRAY_SIZE(allocators); a++) {
			if (!strcmp(name, allocators[a]))
				return allocators[a];
		}
	}
	return NULL;
}

const char *preload_own_allocator(int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	const char *name = NULL;

	if (elf)
		name = defined_allocator(elf, SHT_DYNSYM) ?: defined_allocator(elf, SHT_SYMTAB);
	elf_end(elf);
	return name;
}
