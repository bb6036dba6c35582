// SPDX-License-Identifier: GPL-2.0
/*
 * A runtime puts a container's id into the name of its cgroup: alone under the cgroupfs driver, and
 * as in "docker-ID.scope" under that of systemd.
 */
#include "cgroup_path.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "unit_name.h"
#include "util/base.h"
#include "util/str.h"

#define HEX_DIGITS "0123456789abcdef"
/* The kubelet names a static pod by a hash, which is shorter than a UUID. */
#define STATIC_POD_ID_LENGTH 32

/* Copies the next name of a path. systemd puts "_" before one that looks like a controller's. */
static bool next_name(const char **path, char name[NAME_MAX + 1])
{
	size_t length;

	*path += strspn(*path, "/");
	*path += **path == '_';
	length = strcspn(*path, "/");
	snprintf(name, NAME_MAX + 1, "%.*s", (int)length, *path);
	*path += length;
	return length || **path;
}

/* The monitor of Podman and CRI-O has a cgroup with the container's id, but is outside it. */
static const char *find_container(const char *name)
{
	if (strstr(name, "conmon-"))
		return NULL;
	for (const char *at = name; *at; at++) {
		bool starts_word = at == name || strchr("-:", at[-1]);

		if (starts_word && strspn(at, HEX_DIGITS) == CONTAINER_ID_LENGTH &&
		    strchr(".", at[CONTAINER_ID_LENGTH]))
			return at;
	}
	return NULL;
}

/* In the name of a slice, the dashes of the pod's id are underscores. */
static void find_pod(const char *name, char pod[POD_ID_LENGTH + 1])
{
	const char *mark = str_starts_with(name, "pod") ? name : strstr(name, "-pod");
	const char *id = mark ? strchr(mark, 'd') + 1 : "";
	size_t length = strspn(id, HEX_DIGITS "-_");

	if (length != POD_ID_LENGTH && length != STATIC_POD_ID_LENGTH)
		return;
	for (size_t i = 0; i < length; i++)
		pod[i] = (char)(id[i] == '_' ? '-' : id[i]);
	pod[length] = '\0';
}

/* containerd can make "SLICE:cri-containerd:ID" under its own service, which does not own it. */
static bool is_misplaced_container(const char *path)
{
	return strstr(path, ".slice:") != NULL;
}

struct cgroup_owners cgroup_path_owners(const char *path)
{
	struct cgroup_owners owners = { .unit = "" };
	bool has_units = !is_misplaced_container(path);
	char name[NAME_MAX + 1];

	while (next_name(&path, name)) {
		const char *container = find_container(name);

		if (has_units && unit_name_has_type(name) &&
		    !str_equal(strrchr(name, '.'), ".slice"))
			memcpy(owners.unit, name, sizeof(name));
		find_pod(name, owners.pod);
		if (container) {
			memcpy(owners.container, container, CONTAINER_ID_LENGTH);
			has_units = false;
		}
	}
	return owners;
}

bool cgroup_path_in_unit(const char *path, const char *glob)
{
	char name[NAME_MAX + 1], pattern[NAME_MAX + 1];

	if (is_misplaced_container(path))
		return false;
	unit_name_complete(glob, pattern);
	while (next_name(&path, name)) {
		/* A backslash is part of a unit's name, as in "my\x2dshop.service". */
		if (unit_name_has_type(name) && !fnmatch(pattern, name, FNM_NOESCAPE))
			return true;
		if (find_container(name))
			break;
	}
	return false;
}

bool cgroup_path_next(const char **text, char path[PATH_MAX])
{
	const char *start = strchr(*text, '/');

	if (!start)
		return false;
	*text = strchrnul(start, '\n');
	snprintf(path, PATH_MAX, "%.*s", (int)(*text - start), start);
	return true;
}

/* Where version 1 is in use, the unified hierarchy is there too, but may be left empty. */
void cgroup_path_main(const char *text, char path[PATH_MAX])
{
	static const char *const marks[] = { "0::/", ":name=systemd:/", ":memory:/" };

	snprintf(path, PATH_MAX, "/");
	for (size_t i = 0; i < ARRAY_SIZE(marks) && !path[1]; i++) {
		const char *line = strstr(text, marks[i]);

		if (line)
			cgroup_path_next(&line, path);
	}
}
