// SPDX-License-Identifier: GPL-2.0
/* Reads files whole, without trusting their stated size. */
#include "slurp.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "array.h"

static char *read_all(int fd, size_t *size)
{
	size_t capacity = 0, length = 0;
	char *text = NULL;

	/* The array's new room is zeroed, so the text always ends with a NUL. */
	while (length + 1 < capacity || !array_grow(&text, &capacity, length + 4096, 1)) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, text + length, capacity - length - 1));

		if (got < 0)
			break;
		if (got == 0) {
			*size = length;
			return text;
		}
		length += (size_t)got;
	}
	free(text);
	return NULL;
}

char *slurp(int at, size_t *size, const char *path_format, ...)
{
	char path[PATH_MAX], *text;
	va_list arguments;
	size_t ignored;
	int fd, saved;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	fd = openat(at, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	text = read_all(fd, size ? size : &ignored);
	saved = errno;
	close(fd);
	errno = saved;
	return text;
}

int64_t slurp_number(const char *path, int64_t otherwise)
{
	char *text = slurp(AT_FDCWD, NULL, "%s", path), *end = text;
	int64_t number = text ? strtoll(text, &end, 10) : 0;

	if (end == text)
		number = otherwise;
	free(text);
	return number;
}
