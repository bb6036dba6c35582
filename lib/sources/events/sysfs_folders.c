// SPDX-License-Identifier: GPL-2.0
/* A list of the folders of sysfs that we may be pinning. */
#include "sysfs_folders.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/array.h"

int sysfs_folders_add(struct sysfs_folders *folders, const char *parent, const char *name)
{
	char *path;

	if (ARRAY_RESERVE(folders->paths, folders->capacity, folders->count + 1) ||
	    asprintf(&path, "%s/%s", parent, name) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < folders->count; i++) {
		if (!strcmp(folders->paths[i], path)) {
			free(path);
			return 0;
		}
	}
	folders->paths[folders->count++] = path;
	return 0;
}

void sysfs_folders_unpin(struct sysfs_folders *folders)
{
	struct stat ignored;
	size_t kept = 0;

	for (size_t i = 0; i < folders->count; i++) {
		if (lstat(folders->paths[i], &ignored) && errno == ENOENT)
			free(folders->paths[i]);
		else
			folders->paths[kept++] = folders->paths[i];
	}
	folders->count = kept;
}

void sysfs_folders_release(struct sysfs_folders *folders)
{
	for (size_t i = 0; i < folders->count; i++)
		free(folders->paths[i]);
	free(folders->paths);
	*folders = (struct sysfs_folders){ 0 };
}
