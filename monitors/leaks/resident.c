/* Sorts the mappings of /proc/PID/smaps. */
#include "resident.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "abi/preload_abi.h"
#include "proc/proc.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define MAX_GUARD_SIZE (64 * KIB)
#define GLIBC_ARENA_SIZE (64 * MIB)

struct smaps_entry {
	uint64_t start, end;
	uint64_t last_end; /* of the entry before it */
	char access[5];
	bool named, ours; /* it has a path; that is of our rings */
	bool is_break, is_main_stack, after_guard;
	int64_t rss, pss; /* in KB */
	int64_t last_rss, last_pss; /* of the entry before it */
};

/*
 * glibc takes its memory from the break, or reserves an aligned arena with MAP_NORESERVE ("nr"). A
 * thread's stack lies above a guard: a small mapping of its own, or from Linux 6.13 a marker
 * ("gu").
 */
static enum memory_part classify(const struct smaps_entry *entry, const char *flags)
{
	if (entry->access[3] == 's')
		return MEMORY_SHARED;
	if (entry->named)
		return MEMORY_FILES;
	if (entry->is_break)
		return MEMORY_ALLOCATOR;
	if (strstr(flags, " nr"))
		return entry->start % GLIBC_ARENA_SIZE ? MEMORY_ANONYMOUS : MEMORY_ALLOCATOR;
	if (entry->is_main_stack ||
	    (entry->access[1] == 'w' && (entry->after_guard || strstr(flags, " gu"))))
		return MEMORY_STACKS;
	return MEMORY_ANONYMOUS;
}

/* A mapping that grows between two reads is listed again, whole. Only what it has gained counts. */
static int64_t new_bytes(const struct smaps_entry *entry, bool whole)
{
	int64_t kilobytes = whole ? entry->rss : entry->pss;

	if (entry->start < entry->last_end)
		kilobytes = MAX(kilobytes - (whole ? entry->last_rss : entry->last_pss), 0);
	return kilobytes * (int64_t)KIB;
}

static void count_entry(const struct smaps_entry *entry, const char *flags, bool several,
			uint64_t block, struct resident_size *size)
{
	enum memory_part part = classify(entry, flags);
	bool whole = !several && (part == MEMORY_SHARED || part == MEMORY_FILES);
	int64_t bytes = new_bytes(entry, whole);

	if (entry->ours)
		return;
	size->uses_break |= entry->is_break;
	if (part == MEMORY_ANONYMOUS && strstr(flags, " nr")) {
		size->reserved += bytes;
		size->reserved_has_block |= block >= entry->start && block < entry->end;
		return;
	}
	size->parts[part] += bytes;
	size->parts[MEMORY_STACK_MAPPINGS] += part == MEMORY_STACKS && !entry->is_main_stack;
}

/* Each field of an entry starts with a capital, and no address does. */
static void begin_entry(struct smaps_entry *entry, const char *line)
{
	bool guard = !entry->named && !strcmp(entry->access, "---p") &&
		     entry->end - entry->start <= MAX_GUARD_SIZE;
	const char *path;
	int length = 0;

	*entry = (struct smaps_entry){ .last_end = entry->end,
				       .last_rss = entry->rss,
				       .last_pss = entry->pss };
	sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*s %*s %*s %n", &entry->start, &entry->end,
	       entry->access, &length);
	path = line + length;
	entry->named = *path == '/';
	entry->ours = strstr(path, ABI_MEMORY_NAME) || strstr(path, ABI_LIBRARY);
	entry->is_break = str_starts_with(path, "[heap]");
	entry->is_main_stack = str_starts_with(path, "[stack]");
	entry->after_guard = guard && entry->last_end == entry->start;
}

bool resident_read(pid_t pid, bool several, uint64_t block, struct resident_size *size)
{
	struct smaps_entry entry = { 0 };
	char path[32], *line = NULL;
	size_t capacity = 0;
	FILE *smaps;

	*size = (struct resident_size){ 0 };
	snprintf(path, sizeof(path), "/proc/%d/smaps", process_live_thread(pid));
	smaps = fopen(path, "re");
	if (!smaps)
		return false;
	while (getline(&line, &capacity, smaps) > 0) {
		if (*line < 'A' || *line > 'Z')
			begin_entry(&entry, line);
		else if (str_starts_with(line, "Rss:"))
			entry.rss = strtoll(line + strlen("Rss:"), NULL, 10);
		else if (str_starts_with(line, "Pss:"))
			entry.pss = strtoll(line + strlen("Pss:"), NULL, 10);
		else if (str_starts_with(line, "VmFlags:"))
			count_entry(&entry, line, several, block, size);
	}
	free(line);
	fclose(smaps);
	/* The list ends early if the process does. */
	return entry.end && !thread_is_ending(process_live_thread(pid));
}
