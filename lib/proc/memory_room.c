// SPDX-License-Identifier: GPL-2.0
/* Reads the memory controller of either version of cgroups, where it is usually mounted. */
#include "memory_room.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/base.h"
#include "util/slurp.h"
#include "util/str.h"
#include "util/units.h"

/* Version 1 spells "no limit" as a very large number. */
#define LARGEST_LIMIT (UINT64_C(1) << 60)
/* This much of the mapped files is taken to be code that is in use, and so cannot be reclaimed. */
#define WORKING_SET (16 * MIB)

struct controller_files {
	const char *mount, *limit, *throttle, *usage, *oom_counter;
	const char *active, *inactive, *mapped, *slab; /* lines of memory.stat */
};

static const struct controller_files version_1 = {
	.mount = "/sys/fs/cgroup/memory",
	.limit = "memory.limit_in_bytes",
	.usage = "memory.usage_in_bytes",
	.oom_counter = "memory.oom_control",
	.active = "\ntotal_active_file ",
	.inactive = "\ntotal_inactive_file ",
	.mapped = "\ntotal_mapped_file ",
};

static const struct controller_files version_2 = {
	.mount = "/sys/fs/cgroup",
	.limit = "memory.max",
	.throttle = "memory.high",
	.usage = "memory.current",
	.oom_counter = "memory.events",
	.active = "\nactive_file ",
	.inactive = "\ninactive_file ",
	.mapped = "\nfile_mapped ",
	.slab = "\nslab_reclaimable ",
};

struct memory_group {
	const struct controller_files *files; /* NULL if the process is gone */
	char path[PATH_MAX / 2]; /* with no slash at its end */
};

static void find_group(pid_t pid, struct memory_group *group)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/cgroup", pid), *rest = text, *line;

	group->files = NULL;
	group->path[0] = '\0';
	while (group->files != &version_1 && (line = strsep(&rest, "\n"))) {
		const char *path = strchr(line, '/');
		bool is_unified = str_starts_with(line, "0::");

		if (!path || !(is_unified || strstr(line, ":memory:")))
			continue;
		group->files = is_unified ? &version_2 : &version_1;
		snprintf(group->path, sizeof(group->path), "%s", path[1] ? path : "");
	}
	free(text);
}

static uint64_t read_number(const struct memory_group *group, const char *name, uint64_t otherwise)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s/%s", group->files->mount, group->path, name);
	return (uint64_t)slurp_number(path, (int64_t)otherwise);
}

static uint64_t number_after(const char *text, const char *label)
{
	const char *line = text && label ? strstr(text, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static uint64_t bytes_in_use(const struct memory_group *group)
{
	const struct controller_files *files = group->files;
	char *stat = slurp(AT_FDCWD, NULL, "%s%s/memory.stat", files->mount, group->path);
	uint64_t cache = number_after(stat, files->active) + number_after(stat, files->inactive);
	uint64_t mapped = number_after(stat, files->mapped);
	uint64_t usage = read_number(group, files->usage, 0);

	cache -= MIN(cache, MIN(mapped, WORKING_SET));
	cache += number_after(stat, files->slab) / 2;
	free(stat);
	return usage - MIN(usage, cache);
}

static bool holds(const struct memory_group *outer, const struct memory_group *inner)
{
	size_t length = strlen(outer->path);

	return !strncmp(outer->path, inner->path, length) &&
	       (!inner->path[length] || inner->path[length] == '/');
}

/*
 * Finds the tightest limit from a cgroup up. With `other`, only the cgroups that hold both count.
 */
static struct memory_room walk_up(struct memory_group *group, const struct memory_group *other)
{
	struct memory_room room = { NO_MEMORY_LIMIT, NO_MEMORY_LIMIT };

	for (char *slash = group->path; group->files && slash;) {
		uint64_t limit = read_number(group, group->files->limit, NO_MEMORY_LIMIT);

		if (group->files->throttle) {
			uint64_t throttle = read_number(group, group->files->throttle, limit);

			limit = MIN(limit, throttle);
		}
		if (limit < LARGEST_LIMIT && (!other || holds(group, other))) {
			uint64_t used = bytes_in_use(group);

			room.limit = MIN(room.limit, limit);
			room.left = MIN(room.left, limit - MIN(limit, used));
		}
		slash = strrchr(group->path, '/');
		if (slash)
			*slash = '\0';
	}
	return room;
}

static bool is_out_of_sight(const struct memory_group *group)
{
	return str_starts_with(group->path, "/..");
}

struct memory_room memory_room_of(pid_t pid)
{
	struct memory_group group;

	find_group(pid, &group);
	if (is_out_of_sight(&group))
		group.files = NULL;
	return walk_up(&group, NULL);
}

struct memory_room memory_room_of_machine(void)
{
	char *meminfo = slurp(AT_FDCWD, NULL, "/proc/meminfo");
	struct memory_room room = { NO_MEMORY_LIMIT, NO_MEMORY_LIMIT };

	if (meminfo && strstr(meminfo, "\nMemAvailable:"))
		room = (struct memory_room){ number_after(meminfo, "MemTotal:") * KIB,
					     number_after(meminfo, "\nMemAvailable:") * KIB };
	free(meminfo);
	return room;
}

uint64_t memory_left_in_common_cgroups(pid_t pid)
{
	struct memory_group ours, theirs;

	find_group(getpid(), &ours);
	find_group(pid, &theirs);
	return is_out_of_sight(&theirs) ? NO_MEMORY_LIMIT : walk_up(&ours, &theirs).left;
}

uint64_t memory_left_beside(pid_t pid)
{
	uint64_t available = memory_room_of_machine().left;
	uint64_t left = memory_left_in_common_cgroups(pid);

	return available ? MIN(available, left) : left;
}

char *memory_oom_counter_of(pid_t pid)
{
	struct memory_group group;
	char *path;

	find_group(pid, &group);
	if (!group.files || is_out_of_sight(&group) ||
	    asprintf(&path, "%s%s/%s", group.files->mount, group.path, group.files->oom_counter) <
		    0)
		return NULL;
	return path;
}

enum memory_neighbourhood memory_neighbourhood_of(pid_t pid)
{
	struct memory_group ours, theirs;

	find_group(getpid(), &ours);
	find_group(pid, &theirs);
	if (!strcmp(ours.path, theirs.path))
		return MEMORY_WITH_US;
	return is_out_of_sight(&theirs) ? MEMORY_OUT_OF_SIGHT : MEMORY_APART;
}
