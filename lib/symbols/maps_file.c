/* The lines of /proc/PID/maps. */
#include "maps_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "util/slurp.h"

int maps_file_visit(pid_t pid, maps_file_visitor *visit, void *context)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/maps", pid), *rest = text, *line;
	int result = 0;

	if (!text)
		return error_from_errno();
	while (!result && (line = strsep(&rest, "\n"))) {
		struct mapping mapping = { 0 };
		unsigned int major, minor;
		char access[5];
		int length = 0;

		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
			   &mapping.start, &mapping.end, access, &mapping.file_offset, &major,
			   &minor, &mapping.inode, &length) != 7)
			continue;
		mapping.device = makedev(major, minor);
		mapping.path = line + length;
		result = visit(context, &mapping, access);
	}
	free(text);
	return result;
}
