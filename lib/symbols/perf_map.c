// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the perf map of a process, and decides whether to believe it. Anyone may write to /tmp, so
 * it must be a plain file of the process's user or of root, written while the process lived.
 *
 * The process's own /tmp is held open, which outlasts the process and its namespaces. A JVM writes
 * its map only on request or at exit, so a frame with no name is tried again by each report.
 */
#include "perf_map.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "perf_map_index.h"
#include "proc/proc.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/clock.h"

#define CLOCK_SLACK (50 * MILLISECOND) /* files and processes are stamped by the tick */
#define MAX_HELD_FILES 64
#define MAX_ENTRIES 8000000 /* of all maps together */
#define RECHECK_PAUSE MILLISECOND

struct perf_map {
	struct module module;
	struct perf_maps *maps;
	struct perf_map *next, *parent;
	pid_t pid;
	struct process_label label; /* It is taken with the name, while the process runs. */
	int folder; /* borrowed from the maps; or negative */
	char name[32];
	size_t users; /* its process while that is traced, and the maps of its children */

	pthread_mutex_t lock; /* It guards the next five, which the tracing thread writes. */
	uid_t owner;
	uint64_t started, ended; /* in real time; the end is 0 while it is not known */
	int held; /* in case the file is deleted; or -1 */
	/* For each address, this has the file's size when the frame was first seen, plus one. */
	struct hashmap sizes;

	/* The rest belongs to the thread that names frames. */
	struct perf_map_index index;
	struct stat indexed;
	const char *flaw; /* why the file is not used */
	struct arena *arena;
	struct hashmap nameless; /* by the id of a frame: when it was last tried */
};

static uint64_t modified(const struct stat *status)
{
	return (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

/* Where /tmp is a link, it must not lead out of the process's root. */
static int open_tmp(pid_t pid)
{
	struct open_how how = { O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int root = process_open(pid, "root", (int)how.flags), fd;

	if (root < 0)
		return -1;
	fd = openat(root, "tmp", (int)how.flags | O_NOFOLLOW);
	if (fd < 0)
		fd = (int)syscall(SYS_openat2, root, "tmp", &how, sizeof(how));
	close(root);
	return fd;
}

/* Takes the descriptor, and returns the one that all processes with this /tmp share. */
static int hold_folder(struct perf_maps *maps, int fd)
{
	struct stat status;
	int *held = NULL;

	if (fd >= 0 && !fstat(fd, &status)) {
		uint64_t key = hash_mix(status.st_dev, status.st_ino);

		held = hashmap_get(&maps->folders, key);
		if (!held && (held = hashmap_obtain(&maps->folders, key, sizeof(*held))))
			return *held = fd;
	}
	close_if_open(fd);
	return held ? *held : -1;
}

/* Reads the user that owns the files that the process makes. */
static bool read_owner(struct perf_map *map)
{
	return process_scanf(map->pid, "status", "\nUid:", "%*u %*u %*u %u", &map->owner) == 1;
}

static uint64_t start_time(pid_t pid)
{
	uint64_t ticks = thread_stat(pid, STAT_START_TIME);
	uint64_t booted = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);

	return ticks ? booted + ticks * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK)) : 0;
}

/* A process that has gone already is taken to have shared its parent's /tmp and user, or ours. */
static void locate(struct perf_map *map)
{
	const struct perf_map *parent = map->parent;
	int folder = open_tmp(process_live_thread(map->pid));

	if (!read_owner(map))
		map->owner = parent ? parent->owner : geteuid();
	map->started = start_time(map->pid) ?: map->maps->began;
	if (folder < 0 && parent)
		map->folder = parent->folder;
	else
		map->folder = hold_folder(map->maps, folder < 0 ? open_tmp(getpid()) : folder);
	map->label = process_label(map->pid, NULL);
	snprintf(map->name, sizeof(map->name), "perf-%d.map", thread_own_id(map->pid) ?: map->pid);
}

/* Returns NULL if the file may be believed. The caller holds the lock. */
static const char *find_flaw(const struct perf_map *map, const struct stat *status)
{
	if (!S_ISREG(status->st_mode) || status->st_nlink > 1)
		return "is a link, or no regular file";
	if (status->st_uid && status->st_uid != map->owner)
		return "belongs to another user";
	if (modified(status) + CLOCK_SLACK < map->started ||
	    (map->ended && modified(status) > map->ended))
		return "was written by another process of that number";
	return NULL;
}

/*
 * Returns a descriptor, or -1. It opens nothing that an open could disturb. The caller holds the
 * lock.
 */
static int open_file(const struct perf_map *map, struct stat *status, const char **flaw)
{
	int fd = -1;

	*flaw = NULL;
	if (!fstatat(map->folder, map->name, status, AT_SYMLINK_NOFOLLOW)) {
		*flaw = find_flaw(map, status);
		if (!*flaw)
			fd = openat(map->folder, map->name,
				    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		if (!*flaw && fd < 0)
			*flaw = "cannot be read";
	}
	if (fd < 0 && map->held >= 0)
		fd = fcntl(map->held, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	*flaw = fstat(fd, status) ? "cannot be read" : find_flaw(map, status);
	if (!*flaw)
		return fd;
	close(fd);
	return -1;
}

static bool is_indexed(const struct perf_map *map, const struct stat *status)
{
	return status->st_ino == map->indexed.st_ino && status->st_size == map->indexed.st_size &&
	       modified(status) == modified(&map->indexed);
}

/* Brings the index up to date with the file. Returns a descriptor of the file, or -1. */
static int refresh(struct perf_map *map)
{
	struct perf_maps *maps = map->maps;
	struct stat status;
	const char *flaw;
	int fd, err;

	pthread_mutex_lock(&map->lock);
	fd = open_file(map, &status, &flaw);
	pthread_mutex_unlock(&map->lock);
	if (fd >= 0 && is_indexed(map, &status))
		return fd;
	map->flaw = flaw;
	if (fd < 0)
		return fd;
	maps->entry_count -= map->index.count;
	if (status.st_ino != map->indexed.st_ino)
		perf_map_index_clear(&map->index);
	err = perf_map_index_update(&map->index, fd, (uint64_t)status.st_size,
				    MAX_ENTRIES - maps->entry_count);
	maps->entry_count += map->index.count;
	map->indexed = status;
	if (err == -EFBIG)
		map->flaw = "is beyond the limit of 1 GB or 8 million lines";
	else if (err)
		map->flaw = "cannot be read as text";
	return fd;
}

static bool find_symbol(struct perf_map *map, uint64_t address, uint64_t size_then,
			struct perf_map_symbol *symbol)
{
	int fd = refresh(map);
	bool found = fd >= 0 && perf_map_index_find(&map->index, fd, address, size_then, symbol);

	close_if_open(fd);
	return found;
}

static bool take_name(struct perf_map *map, struct frame *frame)
{
	struct perf_map_symbol symbol;
	struct line *line;
	uint64_t size_then;

	pthread_mutex_lock(&map->lock);
	size_then = (uintptr_t)hashmap_get(&map->sizes, frame->offset) - 1;
	pthread_mutex_unlock(&map->lock);
	for (struct perf_map *own = map;
	     !find_symbol(own, frame->offset - 1, size_then, &symbol);) {
		own = own->parent;
		size_then = UINT64_MAX;
		if (!own)
			return false;
	}
	line = arena_alloc(map->arena, 1, sizeof(*line));
	if (!line)
		return false;
	*line = (struct line){ arena_string(map->arena, symbol.function),
			       symbol.file ? arena_string(map->arena, symbol.file) : NULL,
			       symbol.line };
	frame->lines = line;
	frame->line_count = 1;
	frame->displacement = frame->offset - symbol.start;
	return true;
}

static void name_frame(struct module *module, struct frame *frame)
{
	struct perf_map *map = container_of(module, struct perf_map, module);
	uint64_t *tried = hashmap_get(&map->nameless, frame->id);

	/* One frame may be in a million stacks. */
	frame->named = false;
	if (tried && clock_now() - *tried < RECHECK_PAUSE)
		return;
	frame->named = take_name(map, frame);
	if (frame->named) {
		free(hashmap_take(&map->nameless, frame->id));
		return;
	}
	tried = hashmap_obtain(&map->nameless, frame->id, sizeof(*tried));
	if (tried)
		*tried = clock_now();
}

struct perf_map *perf_map_new(struct perf_maps *maps, pid_t pid, struct perf_map *parent)
{
	struct perf_map *map = calloc(1, sizeof(*map));

	if (!map)
		return NULL;
	*map = (struct perf_map){
		.module = { JIT_MODULE_PATH, .name_frame = name_frame },
		.maps = maps,
		.next = maps->all,
		.parent = parent,
		.pid = pid,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.users = 1,
		.held = -1,
		.arena = arena_new(),
	};
	if (!map->arena) {
		free(map);
		return NULL;
	}
	if (parent)
		parent->users++;
	locate(map);
	return maps->all = map;
}

bool perf_map_exists(const struct perf_map *map)
{
	return map->held >= 0 || !faccessat(map->folder, map->name, F_OK, AT_SYMLINK_NOFOLLOW);
}

static void free_map(struct perf_map *map)
{
	close_if_open(map->held);
	hashmap_clear(&map->sizes, NULL);
	hashmap_clear(&map->nameless, free);
	perf_map_index_clear(&map->index);
	arena_free(map->arena);
	free(map);
}

/* The thread that names frames reaches a map only through a frame, of its own or of a child's. */
static void drop_user(struct perf_map *map)
{
	while (map && !--map->users && !map->sizes.count) {
		struct perf_map *parent = map->parent, **link = &map->maps->all;

		while (*link != map)
			link = &(*link)->next;
		*link = map->next;
		free_map(map);
		map = parent;
	}
}

void perf_map_end(struct perf_map *map)
{
	if (thread_is_ending(process_live_thread(map->pid))) {
		pthread_mutex_lock(&map->lock);
		map->ended = clock_read(CLOCK_REALTIME);
		pthread_mutex_unlock(&map->lock);
	}
	drop_user(map);
}

/* A server may have become another user since it first mapped code. The caller holds the lock. */
static uint64_t size_now(struct perf_map *map)
{
	struct stat status;
	const char *flaw;
	int fd;

	if (!map->sizes.count)
		read_owner(map);
	fd = open_file(map, &status, &flaw);
	if (fd < 0)
		return 0;
	if (map->held < 0 && map->maps->held_files < MAX_HELD_FILES) {
		map->held = fd;
		map->maps->held_files++;
	} else {
		close(fd);
	}
	return (uint64_t)status.st_size;
}

struct frame *perf_map_frame(struct perf_map *map, struct stack_table *stacks, uint64_t address)
{
	int err = 0;

	if (!hashmap_get(&map->sizes, address)) {
		pthread_mutex_lock(&map->lock);
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		err = hashmap_put(&map->sizes, address, (void *)(uintptr_t)(size_now(map) + 1));
		pthread_mutex_unlock(&map->lock);
	}
	return err ? NULL : stack_table_frame(stacks, &map->module, address, address);
}

static void close_folder(void *held)
{
	close(*(int *)held);
	free(held);
}

/* Logs one note for a refused file and one for a missing one, however many processes there are. */
static void log_nameless(const struct perf_maps *maps, const struct log *notes)
{
	const struct perf_map *refused = NULL, *missing = NULL;

	for (const struct perf_map *map = maps->all; map; map = map->next) {
		if (map->nameless.count && map->flaw)
			refused = map;
		else if (map->nameless.count && !map->index.count)
			missing = map;
	}
	if (refused)
		log_printf(notes, "/tmp/%s %s, so the %s frames of %s have no names", refused->name,
			   refused->flaw, JIT_MODULE_PATH, refused->label.text);
	if (missing)
		log_printf(
			notes,
			"%s ran code that no file holds, and named none of it in /tmp/%s\n"
			"  for names, run node with --perf-basic-prof, python with -X perf, or java"
			" with\n"
			"  -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions"
			" -XX:+DumpPerfMapAtExit",
			missing->label.text, missing->name);
}

void perf_maps_close(struct perf_maps *maps, const struct log *notes)
{
	log_nameless(maps, notes);
	for (struct perf_map *map = maps->all, *next; map; map = next) {
		next = map->next;
		free_map(map);
	}
	hashmap_clear(&maps->folders, close_folder);
}
