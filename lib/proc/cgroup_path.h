/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells from the path of a cgroup which systemd unit, container and Kubernetes pod it belongs to.
 * A path is as /proc/PID/cgroup gives it, and may start with "/.." if we have a cgroup namespace.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_ID_LENGTH 64
#define POD_ID_LENGTH 36

/* Each is "" if there is none. Of several that are nested, it is the innermost. */
struct cgroup_owners {
	/* This is a service, a scope or the like, but no slice, and no unit inside a container. */
	char unit[NAME_MAX + 1];
	char container[CONTAINER_ID_LENGTH + 1];
	char pod[POD_ID_LENGTH + 1];
};

struct cgroup_owners cgroup_path_owners(const char *path);
/*
 * Tells whether the cgroup is in a unit or a slice that matches the glob. As for systemctl, a name
 * with no type means a service.
 */
bool cgroup_path_in_unit(const char *path, const char *glob);

/*
 * Copies the path on the next line of a /proc/PID/cgroup, and moves `text` past that line. Returns
 * false at the end.
 */
bool cgroup_path_next(const char **text, char path[PATH_MAX]);
/* Copies the path that systemd and the container runtimes go by, from a /proc/PID/cgroup. */
void cgroup_path_main(const char *text, char path[PATH_MAX]);
