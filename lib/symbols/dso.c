// SPDX-License-Identifier: GPL-2.0
/*
 * Opens the files that processes have mapped. A path may lead to another file by the time we
 * follow it, or in our mount namespace, so what is opened must prove to be what was mapped.
 */
#include "dso.h"

#include <dirent.h>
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

#include "proc/proc.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/str.h"

#define DELETED " (deleted)"

struct dsos *dsos_new(const char *const *debug_dirs, size_t debug_dir_count,
		      const struct log *notes)
{
	struct dsos *dsos = calloc(1, sizeof(*dsos));

	if (!dsos)
		return NULL;
	dsos->places = (struct debug_places){ debug_dirs, debug_dir_count, notes };
	dsos->perf_maps.began = clock_read(CLOCK_REALTIME);
	return dsos;
}

void dsos_want_load_names(struct dsos *dsos)
{
	dsos->wants_load_names = true;
}

void dso_close(struct dso *dso)
{
	elf_file_release(&dso->elf);
	close_if_open(dso->fd);
	close_if_open(dso->root);
	dso->fd = dso->elf.fd = dso->root = -1;
	dso->is_closed = true;
}

static void free_list(struct dso *dso)
{
	for (struct dso *next; dso; dso = next) {
		next = dso->next;
		symbolizer_close(dso->symbolizer);
		dso_close(dso);
		arena_free(dso->names);
		free(dso->load_name);
		free(dso);
	}
}

void dsos_free(struct dsos *dsos)
{
	if (!dsos)
		return;
	perf_maps_close(&dsos->perf_maps, dsos->places.notes);
	free_list(dsos->all);
	free_list(dsos->kernel_files);
	hashmap_clear(&dsos->by_identity, NULL);
	hashmap_clear(&dsos->by_path, NULL);
	free(dsos);
}

/* An open descriptor outlasts a deletion, but not a "cp" over the file. */
static bool is_rewritten(const struct dso *dso)
{
	struct elf_file elf;
	struct stat now;

	if (dso->fd < 0 || fstat(dso->fd, &now))
		return false;
	if (now.st_size != dso->status.st_size)
		return true;
	if (!memcmp(&now.st_mtim, &dso->status.st_mtim, sizeof(now.st_mtim)))
		return false;
	return !dso->module.build_id || elf_file_summarise(dso->fd, &elf) ||
	       strcmp(elf.build_id.hex, dso->module.build_id) != 0;
}

/* What there is to say of the file's debug sections is said only the first time. */
static void open_symbolizer(struct dso *dso)
{
	struct debug_places places = dso->dsos->places;
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

	if (dso->symbols_dropped)
		places.notes = NULL;
	if (!dso->names)
		dso->names = arena_new();
	if (dso->names)
		dso->symbolizer =
			symbolizer_open(dso->fd, dso->path, dso->root, &places, dso->names);
	dso->reading_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
}

struct symbolizer *dso_symbolizer(struct dso *dso)
{
	const struct debug_places *places = &dso->dsos->places;

	if (dso->failure && !dso->symbolizer_tried) {
		log_printf(places->notes, "cannot open %s (%s), so its frames have no names%s",
			   dso->path,
			   dso->failure == -ESTALE ? "it has been replaced" :
						     strerror(-dso->failure),
			   dso->failure == -EMFILE ? "\n  raise the limit with ulimit -n" : "");
		dso->symbolizer_tried = true;
	}
	if (dso->fd < 0 || (dso->symbolizer_tried && !dso->symbolizer))
		return NULL;
	if (is_rewritten(dso)) {
		if (!dso->symbolizer_tried)
			log_printf(places->notes,
				   "%s has been overwritten, so its frames have no names",
				   dso->path);
		dso->symbolizer_tried = true;
		return NULL;
	}
	if (!dso->symbolizer_tried)
		open_symbolizer(dso);
	dso->symbolizer_tried = true;
	dso->last_named = clock_now();
	return dso->symbolizer;
}

static void name_frame(struct module *module, struct frame *frame)
{
	struct symbolizer *symbolizer = dso_symbolizer(container_of(module, struct dso, module));

	if (symbolizer)
		symbolizer_describe(symbolizer, frame->offset, frame);
}

struct dso *dso_new(struct dsos *dsos, struct dso **list, const char *path, int fd)
{
	struct dso *dso = calloc(1, sizeof(*dso) + strlen(path) + 1);

	if (fd >= 0 && (!dso || fstat(fd, &dso->status) || elf_file_summarise(fd, &dso->elf))) {
		close(fd);
		fd = -1;
	}
	if (!dso)
		return NULL;
	memcpy(dso->path, path, strlen(path) + 1);
	dso->module = (struct module){
		.path = dso->path,
		.build_id = dso->elf.build_id.hex[0] ? dso->elf.build_id.hex : NULL,
		.name_frame = name_frame,
		.soname = dso->elf.soname[0] ? dso->elf.soname : NULL,
	};
	dso->dsos = dsos;
	dso->fd = MAX(fd, -1);
	dso->root = -1;
	dso->next = *list;
	*list = dso;
	return dso;
}

static bool leads_to(const char *path, const struct dso *dso)
{
	struct stat status;

	return !stat(path, &status) && status.st_dev == dso->status.st_dev &&
	       status.st_ino == dso->status.st_ino;
}

void dso_offer_load_name(struct dso *dso, pid_t pid, const char *path)
{
	char ours[PATH_MAX + 32];

	dso->load_name_is_final = true;
	snprintf(ours, sizeof(ours), "/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path);
	if (!strcmp(path, dso->path) || !leads_to(ours, dso))
		return;
	dso->load_name = strdup(path);
	dso->module.loaded_as = dso->load_name;
}

/* Every process of our word size has the same vdso as we do. */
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

/* Returns the descriptor if it is the mapped file, and closes it if not. */
static int verify(int fd, const struct mapping *mapping)
{
	struct elf_file elf;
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

/* A file in memory has no path. We may have made it ourselves, as we do the injected agent. */
static int open_own(const struct mapping *mapping)
{
	DIR *folder = opendir("/proc/self/fd");
	const struct dirent *entry;
	struct stat status;
	int fd = -ENOENT;

	if (!folder)
		return fd;
	while (fd < 0 && (entry = readdir(folder))) {
		if (!fstatat(dirfd(folder), entry->d_name, &status, 0) &&
		    status.st_dev == mapping->device && status.st_ino == mapping->inode)
			fd = verify(elf_file_open(dirfd(folder), "%s", entry->d_name), mapping);
	}
	closedir(folder);
	return fd;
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
		if (fd < 0 && str_starts_with(path, "/memfd:"))
			fd = open_own(mapping);
		if (fd < 0 && (mapping->inode || mapping->build_id))
			fd = verify(elf_file_open(AT_FDCWD, "/proc/%d/exe", pid), mapping);
	}
	return fd < 0 ? verify(elf_file_open(AT_FDCWD, "%s", path), mapping) : fd;
}

static uint64_t path_key(const char *path, const char *build_id)
{
	return hash_bytes(path, strlen(path),
			  build_id ? hash_bytes(build_id, strlen(build_id), 0) : 0);
}

/* Once we have closed a file, its inode may be given to another. */
static bool is_same_file(int fd, const struct dso *dso)
{
	struct elf_file elf;
	struct stat now;

	return fd >= 0 && !fstat(fd, &now) && now.st_size == dso->status.st_size &&
	       !memcmp(&now.st_mtim, &dso->status.st_mtim, sizeof(now.st_mtim)) &&
	       !elf_file_summarise(fd, &elf) && !strcmp(elf.build_id.hex, dso->elf.build_id.hex);
}

/* The debug files of a binary from another root lie under that root. */
static void find_root(struct dso *dso, pid_t pid)
{
	if (dso->fd >= 0 && *dso->path == '/' && !leads_to(dso->path, dso))
		dso->root = process_open(pid, "root", O_PATH | O_DIRECTORY);
}

static struct dso *find_or_open(struct dsos *dsos, pid_t pid, const struct mapping *mapping)
{
	size_t length = strlen(mapping->path), mark = strlen(DELETED);
	struct hashmap *table = mapping->inode ? &dsos->by_identity : &dsos->by_path;
	struct dso *dso;
	char path[PATH_MAX];
	uint64_t key;
	int fd;

	if (length > mark && !strcmp(mapping->path + length - mark, DELETED))
		length -= mark;
	snprintf(path, sizeof(path), "%.*s", (int)length, mapping->path);
	key = mapping->inode ? hash_mix(mapping->device, mapping->inode) :
			       path_key(path, mapping->build_id);
	dso = hashmap_get(table, key);
	if (dso && dso->fd >= 0 && !is_rewritten(dso))
		return dso;
	/* It was opened, and is no ELF file. */
	if (dso && dso->fd < 0 && !dso->is_closed && !dso->failure && !strcmp(dso->path, path))
		return dso;

	fd = open_mapped(pid, mapping, path);
	if (fd < 0 && dso && dso->fd < 0 && !dso->is_closed && !strcmp(dso->path, path))
		return dso;
	if (dso && dso->is_closed && !strcmp(dso->path, path) && is_same_file(fd, dso)) {
		dso->fd = dso->elf.fd = fd;
		dso->is_closed = false;
		find_root(dso, pid);
		return dso;
	}
	dso = dso_new(dsos, &dsos->all, path, fd);
	if (!dso || hashmap_put(table, key, dso))
		return NULL;
	dso->failure = MIN(fd, 0);
	find_root(dso, pid);
	return dso;
}

struct dso *dsos_open(struct dsos *dsos, pid_t pid, const struct mapping *mapping)
{
	struct dso *dso = find_or_open(dsos, pid, mapping);

	if (dso && pid)
		dso->last_mapped = clock_now();
	return dso;
}

struct module *dsos_module(struct dsos *dsos, const char *path, const char *build_id)
{
	struct dso *dso = hashmap_get(&dsos->by_path, path_key(path, build_id));

	if (!dso)
		dso = dsos_open(dsos, 0, &(struct mapping){ .path = path, .build_id = build_id });
	return dso && dso->fd >= 0 ? &dso->module : NULL;
}
