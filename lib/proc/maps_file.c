// SPDX-License-Identifier: GPL-2.0
/* The one parser of maps and smaps. It reads the whole file before it visits any entry. */
#include "maps_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "error.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/str.h"
#include "util/units.h"

struct maps_listing {
	struct smaps_entry *entries;
	size_t count, capacity;
	struct arena *paths;
};

static int add_entry(struct maps_listing *list, const char *line)
{
	struct smaps_entry entry = { 0 };
	struct mapping *mapping = &entry.mapping;
	unsigned int major, minor;
	int length = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mapping->start, &mapping->end, entry.access, &mapping->file_offset, &major,
		   &minor, &mapping->inode, &length) != 7)
		return -EPROTO;
	mapping->device = makedev(major, minor);
	mapping->path = arena_copy(list->paths, line + length, strcspn(line + length, "\n"));
	/* The kernel lists a mapping again, whole, if it grows between two of our reads. */
	while (list->count && list->entries[list->count - 1].mapping.end > mapping->start)
		list->count--;
	return mapping->path ? ARRAY_PUSH(list->entries, list->count, list->capacity, entry) :
			       -ENOMEM;
}

static uint64_t size_in(const char *line, const char *label)
{
	if (*line != *label || !str_starts_with(line, label))
		return 0;
	return strtoull(line + strlen(label), NULL, 10) * KIB;
}

static void add_field(struct smaps_entry *entry, const char *line)
{
	entry->rss += size_in(line, "Rss:");
	entry->pss += size_in(line, "Pss:");
	entry->anonymous += size_in(line, "Anonymous:");
	entry->swap += size_in(line, "Swap:");
	entry->hugetlb += size_in(line, "Private_Hugetlb:") + size_in(line, "Shared_Hugetlb:");
	if (str_starts_with(line, "VmFlags:"))
		entry->flags = (strstr(line, " nr") ? VM_UNRESERVED : 0) |
			       (strstr(line, " mw") ? VM_MAY_WRITE : 0) |
			       (strstr(line, " io") || strstr(line, " pf") ? VM_DEVICE : 0) |
			       (strstr(line, " gu") ? VM_HAS_GUARD : 0);
}

static int read_listing(struct maps_listing *list, pid_t pid, const char *name)
{
	char path[32], buffer[16 * KIB], *line = NULL;
	size_t capacity = 0;
	int err = 0;
	FILE *file;

	*list = (struct maps_listing){ .paths = arena_new() };
	if (!list->paths)
		return -ENOMEM;
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	file = fopen(path, "re");
	if (!file)
		return error_from_errno();
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	while (!err && getline(&line, &capacity, file) > 0) {
		/* Each field of an entry starts with a capital, and no address does. */
		if (*line < 'A' || *line > 'Z')
			err = add_entry(list, line);
		else if (list->count)
			add_field(&list->entries[list->count - 1], line);
	}
	if (!err && !feof(file))
		err = error_from_errno();
	free(line);
	fclose(file);
	return err;
}

static int release_listing(struct maps_listing *list, int result)
{
	arena_free(list->paths);
	free(list->entries);
	return result;
}

int maps_file_visit(pid_t pid, maps_file_visitor *visit, void *context)
{
	struct maps_listing list;
	int result = read_listing(&list, pid, "maps");

	for (size_t i = 0; !result && i < list.count; i++)
		result = visit(context, &list.entries[i].mapping, list.entries[i].access);
	return release_listing(&list, result);
}

int smaps_file_visit(pid_t pid, smaps_file_visitor *visit, void *context)
{
	struct maps_listing list;
	int result = read_listing(&list, pid, "smaps");

	for (size_t i = 0; !result && i < list.count; i++)
		result = visit(context, &list.entries[i]);
	return release_listing(&list, result);
}
