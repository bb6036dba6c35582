// SPDX-License-Identifier: GPL-2.0
/* Opens and reads the files of shared mappings, but for their holes. */
#include "shared_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "memory_image.h"
#include "proc/maps_file.h"
#include "util/array.h"
#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define READ_SIZE (256 * KIB)
/* A larger mapping of a file on a disk is a database, which would take too long to read. */
#define MAX_DISK_BYTES (256 * MIB)
#define MAX_OPEN_FILES 512

struct shared_file {
	int fd;
	struct address_range part;
};

struct shared_search {
	struct shared_files *list;
	pid_t tid;
};

static bool is_in_memory(int fd)
{
	struct statfs system;

	return !fstatfs(fd, &system) &&
	       (system.f_type == TMPFS_MAGIC || (uint32_t)system.f_type == HUGETLBFS_MAGIC);
}

int shared_files_add(struct shared_files *list, int fd, struct address_range part, bool is_writable)
{
	int err = 0;

	if (fd < 0 || list->count == MAX_OPEN_FILES) {
		list->lacks_one |= is_writable;
	} else if (is_in_memory(fd) || part.end - part.start <= MAX_DISK_BYTES) {
		err = ARRAY_PUSH(list->files, list->count, list->capacity,
				 (struct shared_file){ fd, part });
		if (!err)
			return 0;
	}
	close_if_open(fd);
	return err;
}

/* Only root can open a mapping itself, and memory that has no name cannot be opened otherwise. */
static int add_mapping(void *context, const struct smaps_entry *entry)
{
	const struct shared_search *search = context;
	const struct mapping *mapping = &entry->mapping;
	uint64_t size = mapping->end - mapping->start;
	struct address_range part = { mapping->file_offset, mapping->file_offset + size };
	int fd;

	if (entry->access[1] != 'w' || entry->access[3] != 's' || entry->flags & VM_DEVICE ||
	    entry->rss + entry->hugetlb >= size ||
	    file_region_traits(mapping->path) & (REGION_RINGS | REGION_REQUESTS))
		return 0;
	fd = elf_file_open(AT_FDCWD, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, search->tid,
			   mapping->start, mapping->end);
	if (fd < 0)
		fd = elf_file_open(AT_FDCWD, "/proc/%d/root%s", search->tid, mapping->path);
	return shared_files_add(search->list, fd, part, true);
}

int shared_files_of_process(struct shared_files *list, pid_t tid)
{
	shared_files_release(list);
	return smaps_file_visit(tid, add_mapping, &(struct shared_search){ list, tid });
}

/* Each read overlaps the next, for the words that start in its last bytes. */
static bool mark_file(const struct shared_file *file, struct marker *marker, unsigned char *buffer)
{
	for (uint64_t at = file->part.start; at < file->part.end; at += READ_SIZE) {
		off_t data = lseek(file->fd, (off_t)at, SEEK_DATA);
		ssize_t got;

		if (data < 0 && errno == ENXIO)
			break;
		at = MAX(at, (uint64_t)MAX(data, 0));
		if (at >= file->part.end)
			break;
		got = pread(file->fd, buffer, MIN(READ_SIZE + WORD - 1, file->part.end - at),
			    (off_t)at);
		if (got <= 0)
			return !got;
		marker_add_bytes(marker, buffer, (size_t)got);
	}
	return true;
}

int shared_files_mark(struct shared_files *list, struct marker *marker)
{
	unsigned char *buffer = malloc(READ_SIZE + WORD);

	if (!buffer)
		return -ENOMEM;
	for (size_t i = 0; i < list->count; i++)
		list->lacks_one |= !mark_file(&list->files[i], marker, buffer);
	free(buffer);
	return 0;
}

void shared_files_release(struct shared_files *list)
{
	for (size_t i = 0; i < list->count; i++)
		close(list->files[i].fd);
	free(list->files);
	*list = (struct shared_files){ 0 };
}
