// SPDX-License-Identifier: GPL-2.0
/* Finds the cgroups that a user names, in the hierarchy that perf events follow. */
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <mntent.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "target.h"

#define MAX_EXAMPLES 12

/*
 * A version 1 hierarchy with the perf_event controller takes that controller away from version 2.
 */
static bool find_hierarchy(char root[PATH_MAX])
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;

	*root = '\0';
	while (mounts && (entry = getmntent(mounts))) {
		bool version_1 =
			!strcmp(entry->mnt_type, "cgroup") && hasmntopt(entry, "perf_event");

		if (version_1 || (!*root && !strcmp(entry->mnt_type, "cgroup2")))
			snprintf(root, PATH_MAX, "%s", entry->mnt_dir);
	}
	if (mounts)
		endmntent(mounts);
	return *root != '\0';
}

static int add_folder(struct target *target, const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_from_errno();
	if (!id_list_add(&target->cgroup_fds, fd))
		return 0;
	close(fd);
	return -ENOMEM;
}

/* Leaves examples of what exists in the message, in case nothing matches. */
static int add_matching(struct target *target, char *root, const regex_t *pattern,
			struct error *error)
{
	FTS *tree =
		fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	size_t examples = 0;
	int err = -ENOENT;
	FTSENT *entry;

	while (tree && (!err || err == -ENOENT) && (entry = fts_read(tree))) {
		const char *name = entry->fts_path + strlen(root) + 1;
		regmatch_t match;

		if (entry->fts_info != FTS_D || entry->fts_level == FTS_ROOTLEVEL)
			continue;
		if (pattern && !regexec(pattern, name, 1, &match, 0) && !match.rm_so &&
		    !name[match.rm_eo]) {
			/* An event on a cgroup covers those below it. */
			fts_set(tree, entry, FTS_SKIP);
			err = add_folder(target, entry->fts_path);
		} else if (examples < MAX_EXAMPLES) {
			error_append(error, "%s %s",
				     examples++ ? "" : "\n  some that exist:", name);
		}
	}
	if (tree)
		fts_close(tree);
	return err;
}

static int add_cgroup(struct target *target, char *root, const char *name, struct error *error)
{
	const char *prefix = strncmp(name, root, strlen(root)) ? root : "";
	char path[2 * PATH_MAX];
	regex_t pattern;
	bool valid;
	int err;

	snprintf(path, sizeof(path), "%s/%s", prefix, name);
	if (!add_folder(target, path))
		return 0;
	error_write(error, true, "no cgroup under %s matches \"%s\"", root, name);
	valid = !regcomp(&pattern, name + strspn(name, "/"), REG_EXTENDED);
	err = add_matching(target, root, valid ? &pattern : NULL, error);
	if (valid)
		regfree(&pattern);
	if (!err)
		*error = (struct error){ 0 };
	else if (err != -ENOENT)
		error_write(error, false, "cannot open the cgroups \"%s\": %s", name,
			    strerror(-err));
	return err;
}

int target_add_cgroups(struct target *target, const char *text, struct error *error)
{
	char root[PATH_MAX], *copy, *rest;
	int err = 0;

	if (!find_hierarchy(root))
		return error_set(
			error, -ENOENT,
			"no cgroup hierarchy is mounted\n  mount -t cgroup2 none /sys/fs/cgroup");
	rest = copy = strdup(text);
	if (!copy)
		return -ENOMEM;
	while (rest && !err) {
		const char *name = strsep(&rest, ",");

		err = *name ? add_cgroup(target, root, name, error) :
			      error_usage(error, "--cgroups has an empty name in \"%s\"", text);
	}
	free(copy);
	return err;
}
