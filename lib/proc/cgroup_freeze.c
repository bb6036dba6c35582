// SPDX-License-Identifier: GPL-2.0
/* A cgroup is frozen by its own switch, or by that of any cgroup above it. */
#include "cgroup_freeze.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cgroup_path.h"
#include "util/slurp.h"

bool cgroup_is_frozen(pid_t pid)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/cgroup", pid);
	const char *line = text ? strstr(text, "0::/") : NULL;
	char path[PATH_MAX] = "", file[2 * PATH_MAX];

	if (line)
		cgroup_path_next(&line, path);
	free(text);
	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		snprintf(file, sizeof(file), "/sys/fs/cgroup%s/cgroup.freeze", path);
		if (slurp_number(file, 0) == 1)
			return true;
	}
	return false;
}
