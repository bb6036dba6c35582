// SPDX-License-Identifier: GPL-2.0
/*
 * A cgroup that has been removed lives on while a page or an object is charged to it, and keeps its
 * per-CPU memory. Version 2 counts such cgroups. For version 1, they are what /proc/cgroups counts
 * beyond the folders that are left.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "counter_text.h"
#include "kernel_users.h"
#include "util/base.h"
#include "util/slurp.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define MAX_CGROUP_DEPTH 64

/* Counts a folder and all below it. Returns -1 if some could not be read. */
static int64_t count_folders(int parent, const char *name, int depth)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd >= 0 && depth < MAX_CGROUP_DEPTH ? fdopendir(fd) : NULL;
	const struct dirent *entry;
	int64_t count = 1;

	if (fd < 0 && errno == ENOENT)
		return 0;
	if (!folder) {
		close_if_open(fd);
		return -1;
	}
	while (count > 0 && (entry = readdir(folder))) {
		int64_t below;

		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;
		below = count_folders(fd, entry->d_name, depth + 1);
		count = below < 0 ? below : count + below;
	}
	closedir(folder);
	return count;
}

/* A line of /proc/cgroups is "CONTROLLER HIERARCHY CGROUPS ENABLED". Returns -1 if unknown. */
static int64_t dying_in_version_1(void)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/cgroups");
	char *line = text ? strstr(text, "\nmemory\t") : NULL;
	int64_t all = 0, left;

	if (line && strtol(line + strlen("\nmemory\t"), &line, 10) > 0)
		all = counter_parse(line);
	free(text);
	/* Only the root has this file. A container sees a part of the tree, and would count
	 * wrongly. */
	if (!all || access(CGROUP_ROOT "/memory/release_agent", F_OK) != 0)
		return -1;
	left = count_folders(AT_FDCWD, CGROUP_ROOT "/memory", 0);
	return left > 0 ? MAX(all - left, 0) : -1;
}

/* Returns -1 if unknown. Every cgroup but the root has the file cgroup.type. */
static int64_t dying_in_version_2(const char *mount)
{
	char *type = slurp(AT_FDCWD, NULL, "%s/cgroup.type", mount);
	char *stat = type ? NULL : slurp(AT_FDCWD, NULL, "%s/cgroup.stat", mount);
	int64_t whole = counter_sum(stat, "nr_dying_descendants");
	int64_t of_memory = counter_sum(stat, "nr_dying_subsys_memory");
	int64_t count = stat ? MAX(whole, of_memory) : -1;

	free(type);
	free(stat);
	return count;
}

void kernel_users_count_dying_cgroups(struct kernel_account *account)
{
	int64_t count = dying_in_version_2(CGROUP_ROOT);

	if (count < 0 && (count = dying_in_version_1()) >= 0) {
		int64_t beside = dying_in_version_2(CGROUP_ROOT "/unified");

		count += MAX(beside, 0);
	}
	account->knows_dying_cgroups = count >= 0;
	account->dying_cgroups = MAX(count, 0);
}
