// SPDX-License-Identifier: GPL-2.0
/* Sorts the mappings of /proc/PID/smaps. */
#include "resident.h"

#include <string.h>

#include "abi/known_files.h"
#include "proc/maps_file.h"
#include "proc/proc.h"
#include "util/units.h"

#define MAX_GUARD_SIZE (64 * KIB)
#define GLIBC_ARENA_SIZE (64 * MIB)

struct resident_count {
	struct resident_size *size;
	bool several;
	uint64_t block;
	uint64_t guard_end; /* of the latest mapping that may be a stack's guard */
	bool has_entries;
};

/*
 * glibc takes its memory from the break, or reserves an aligned arena with MAP_NORESERVE ("nr"). A
 * thread's stack lies above a guard: a small mapping of its own, or from Linux 6.13 a marker
 * ("gu").
 */
static enum memory_part classify(const struct smaps_entry *entry, uint64_t guard_end)
{
	const struct mapping *mapping = &entry->mapping;
	bool is_guarded = mapping->start == guard_end || entry->flags & VM_HAS_GUARD;

	if (entry->access[3] == 's')
		return MEMORY_SHARED;
	if (*mapping->path == '/')
		return MEMORY_FILES;
	if (!strcmp(mapping->path, "[heap]"))
		return MEMORY_ALLOCATOR;
	if (entry->flags & VM_UNRESERVED)
		return mapping->start % GLIBC_ARENA_SIZE ? MEMORY_ANONYMOUS : MEMORY_ALLOCATOR;
	if (!strcmp(mapping->path, "[stack]") || (entry->access[1] == 'w' && is_guarded))
		return MEMORY_STACKS;
	return MEMORY_ANONYMOUS;
}

static int count_entry(void *context, const struct smaps_entry *entry)
{
	struct resident_count *count = context;
	struct resident_size *size = count->size;
	const struct mapping *mapping = &entry->mapping;
	enum memory_part part = classify(entry, count->guard_end);
	bool whole = !count->several && (part == MEMORY_SHARED || part == MEMORY_FILES);
	int64_t bytes = (int64_t)(whole ? entry->rss : entry->pss);

	count->has_entries = true;
	if (*mapping->path != '/' && !strcmp(entry->access, "---p") &&
	    mapping->end - mapping->start <= MAX_GUARD_SIZE)
		count->guard_end = mapping->end;
	if (*mapping->path == '/' && file_role_of(mapping->path) == FILE_AGENT)
		return 0;
	size->uses_break |= !strcmp(mapping->path, "[heap]");
	if (part == MEMORY_ANONYMOUS && entry->flags & VM_UNRESERVED) {
		size->reserved += bytes;
		size->reserved_has_block |=
			count->block >= mapping->start && count->block < mapping->end;
		return 0;
	}
	size->parts[part] += bytes;
	size->parts[MEMORY_STACK_MAPPINGS] +=
		part == MEMORY_STACKS && strcmp(mapping->path, "[stack]") != 0;
	return 0;
}

bool resident_read(pid_t pid, bool several, uint64_t block, struct resident_size *size)
{
	struct resident_count count = { size, several, block };

	*size = (struct resident_size){ 0 };
	if (smaps_file_visit(process_live_thread(pid), count_entry, &count))
		return false;
	/* The list ends early if the process does. */
	return count.has_entries && !thread_is_ending(process_live_thread(pid));
}
