/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reading a folder of sysfs leaves dentries and inodes, which keep the kernel's nodes for it
 * allocated after it has been removed. They would be reported as leaks of whoever made the folder.
 * A lookup of the removed folder drops them all, so each one that we read is looked up again.
 */
#pragma once

#include <stddef.h>

/* A zeroed one is empty. */
struct sysfs_folders {
	char **paths;
	size_t count, capacity;
};

/* Notes a folder, or a link to one, that is being read. */
int sysfs_folders_add(struct sysfs_folders *folders, const char *parent, const char *name);
/* Lets go of the folders that have been removed. */
void sysfs_folders_unpin(struct sysfs_folders *folders);
void sysfs_folders_release(struct sysfs_folders *folders);
