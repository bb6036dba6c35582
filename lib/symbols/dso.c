/*
 * Opens the files that processes have mapped. A path may lead to another file by the time we
 * follow it, or in our mount namespace, so what is opened must prove to be what was mapped.
 */
#include "dso.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "maps_file.h"
#include "util/base.h"

#define DELETED " (deleted)"

struct binaries *binaries_new(const char *const *debug_dirs, size_t debug_dir_count,
			      const struct notes *notes)
{
	struct binaries *binaries = calloc(1, sizeof(*binaries));

	if (binaries)
		binaries->places = (struct debug_places){ debug_dirs, debug_dir_count, notes };
	return binaries;
}

static void free_list(struct binary *binary)
{
	for (struct binary *next; binary; binary = next) {
		next = binary->next;
		names_close(binary->names);
		if (binary->fd >= 0)
			close(binary->fd);
		if (binary->root >= 0)
			close(binary->root);
		free(binary);
	}
}

void binaries_free(struct binaries *binaries)
{
	if (!binaries)
		return;
	free_list(binaries->all);
	free_list(binaries->kernel_files);
	table_clear(&binaries->by_identity, NULL);
	table_clear(&binaries->by_path, NULL);
	free(binaries);
}

/* An open descriptor outlasts a deletion, but not a "cp" over the file. */
static bool is_rewritten(const struct binary *binary)
{
	struct elf_summary elf;
	struct stat now;

	if (binary->fd < 0 || fstat(binary->fd, &now))
		return false;
	if (now.st_size != binary->status.st_size)
		return true;
	if (!memcmp(&now.st_mtim, &binary->status.st_mtim, sizeof(now.st_mtim)))
		return false;
	return !binary->module.build_id || elf_file_summarise(binary->fd, &elf) ||
	       strcmp(elf.build_id.hex, binary->module.build_id) != 0;
}

struct names *binary_names(struct binary *binary)
{
	const struct debug_places *places = &binary->binaries->places;

	if (binary->fd < 0 || (binary->names_tried && !binary->names))
		return NULL;
	if (is_rewritten(binary)) {
		if (!binary->names_tried)
			notes_say(places->notes,
				  "%s has been overwritten, so its frames have no names",
				  binary->path);
		binary->names_tried = true;
		return NULL;
	}
	if (!binary->names_tried)
		binary->names = names_open(binary->fd, binary->path, binary->root, places);
	binary->names_tried = true;
	return binary->names;
}

static void name_frame(struct module *module, struct frame *frame)
{
	struct names *names = binary_names(container_of(module, struct binary, module));

	if (names)
		names_describe(names, frame->offset, frame);
}

struct binary *binary_new(struct binaries *binaries, struct binary **list, const char *path, int fd)
{
	struct binary *binary = calloc(1, sizeof(*binary) + strlen(path) + 1);

	if (fd >= 0 &&
	    (!binary || fstat(fd, &binary->status) || elf_file_summarise(fd, &binary->elf))) {
		close(fd);
		fd = -1;
	}
	if (!binary)
		return NULL;
	memcpy(binary->path, path, strlen(path) + 1);
	binary->module = (struct module){
		.path = binary->path,
		.build_id = binary->elf.build_id.hex[0] ? binary->elf.build_id.hex : NULL,
		.name_frame = name_frame,
	};
	binary->binaries = binaries;
	binary->fd = MAX(fd, -1);
	binary->root = -1;
	binary->next = *list;
	*list = binary;
	return binary;
}

/* Every process of one word size has the same vdso as we do. */
static int copy_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	size_t size;

	if (fd < 0)
		return -ENOENT;
	size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
	if (write(fd, image, size) == (ssize_t)size)
		return fd;
	close(fd);
	return -EIO;
}

static int match_own_mapping(void *context, const struct mapping *own, const char *access UNUSED)
{
	const struct mapping *wanted = context;

	return own->start == wanted->start && own->device == wanted->device &&
	       own->inode == wanted->inode;
}

static bool has_identity(int fd, const struct mapping *mapping)
{
	struct mapping wanted = *mapping;
	struct stat status;
	void *page;
	bool same;

	if (!fstat(fd, &status) && status.st_dev == mapping->device &&
	    status.st_ino == mapping->inode)
		return true;
	/* On overlayfs and btrfs, stat() and a mapping give one file different numbers. */
	page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED)
		return false;
	wanted.start = (uintptr_t)page;
	same = maps_file_visit(getpid(), match_own_mapping, &wanted) > 0;
	munmap(page, 1);
	return same;
}

/* Yields the descriptor if it is the mapped file, and closes it if not. */
static int verify(int fd, const struct mapping *mapping)
{
	struct elf_summary elf;
	bool same;

	if (fd < 0)
		return fd;
	if (mapping->build_id)
		same = !elf_file_summarise(fd, &elf) &&
		       !strcmp(elf.build_id.hex, mapping->build_id);
	else
		same = !mapping->inode || has_identity(fd, mapping);
	if (same)
		return fd;
	close(fd);
	return -ESTALE;
}

static int open_mapped(pid_t pid, const struct mapping *mapping, const char *path)
{
	int fd = -ENOENT;

	if (!strcmp(path, "[vdso]"))
		return mapping->start > UINT32_MAX ? copy_vdso() : -ENOEXEC;
	if (pid) {
		/* This one reaches deleted files, but takes a privilege. */
		fd = verify(elf_file_open(AT_FDCWD, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
					  mapping->start, mapping->end),
			    mapping);
		if (fd < 0)
			fd = verify(elf_file_open(AT_FDCWD, "/proc/%d/root/%s", pid, path),
				    mapping);
		if (fd < 0 && (mapping->inode || mapping->build_id))
			fd = verify(elf_file_open(AT_FDCWD, "/proc/%d/exe", pid), mapping);
	}
	return fd < 0 ? verify(elf_file_open(AT_FDCWD, "%s", path), mapping) : fd;
}

/* The debug files of a binary from another root lie under that root. */
static void keep_root(struct binary *binary, pid_t pid)
{
	struct stat ours;
	char path[32];

	if (binary->fd < 0 || binary->path[0] != '/' ||
	    (!stat(binary->path, &ours) && ours.st_dev == binary->status.st_dev &&
	     ours.st_ino == binary->status.st_ino))
		return;
	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	binary->root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static uint64_t path_key(const char *path, const char *build_id)
{
	return hash_bytes(path, strlen(path),
			  build_id ? hash_bytes(build_id, strlen(build_id), 0) : 0);
}

struct binary *binaries_open(struct binaries *binaries, pid_t pid, const struct mapping *mapping)
{
	size_t length = strlen(mapping->path), mark = strlen(DELETED);
	struct table *table = mapping->inode ? &binaries->by_identity : &binaries->by_path;
	struct binary *binary;
	char path[PATH_MAX];
	uint64_t key;
	int fd;

	if (length > mark && !strcmp(mapping->path + length - mark, DELETED))
		length -= mark;
	snprintf(path, sizeof(path), "%.*s", (int)length, mapping->path);
	key = mapping->inode ? hash_mix(mapping->device, mapping->inode) :
			       path_key(path, mapping->build_id);
	binary = table_get(table, key);
	if (binary && binary->fd >= 0 && !is_rewritten(binary))
		return binary;

	fd = open_mapped(pid, mapping, path);
	if (fd < 0 && binary && binary->fd < 0 && !strcmp(binary->path, path))
		return binary;
	if (fd == -EMFILE || fd == -ENFILE)
		notes_say(binaries->places.notes,
			  "too many open files, so the frames of %s have no names\n"
			  "  raise the limit with ulimit -n",
			  path);
	binary = binary_new(binaries, &binaries->all, path, fd);
	if (!binary || table_put(table, key, binary))
		return NULL;
	keep_root(binary, pid);
	return binary;
}

struct module *binaries_module(struct binaries *binaries, const char *path, const char *build_id)
{
	struct binary *binary = table_get(&binaries->by_path, path_key(path, build_id));

	if (!binary)
		binary = binaries_open(binaries, 0,
				       &(struct mapping){ .path = path, .build_id = build_id });
	return binary && binary->fd >= 0 ? &binary->module : NULL;
}
