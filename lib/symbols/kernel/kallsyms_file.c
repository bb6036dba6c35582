// SPDX-License-Identifier: GPL-2.0
/*
 * Parses the lines of /proc/kallsyms: "ADDRESS TYPE NAME", then a tab and "[MODULE]" if it has one.
 */
#include "kallsyms_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "error.h"
#include "util/base.h"

#define PATH "/proc/kallsyms"
#define SLICE_BYTES (256 << 10)
/* The kernel formats a little ahead of what is read, and must not reach the modules too soon. */
#define MARGIN_BYTES 8192

static bool parse_line(char *text, struct kallsyms_line *line)
{
	char *rest, *module;

	line->address = strtoull(text, &rest, 16);
	if (rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return false;
	line->type = rest[1];
	line->name = rest + 3;
	module = strchr(rest + 3, '\t');
	line->module = NULL;
	if (module && module[1] == '[') {
		*module = '\0';
		module[2 + strcspn(module + 2, "]")] = '\0';
		line->module = module + 2;
	}
	return true;
}

/* Closes the descriptor. Counts the bytes of the kernel's own lines. */
static int read_lines(int fd, kallsyms_visit_fn *visit, void *context, size_t *kernel_bytes)
{
	FILE *in = fd < 0 ? NULL : fdopen(fd, "r");
	struct kallsyms_line line;
	size_t capacity = 0;
	char *text = NULL;
	ssize_t length;
	int result = 0;

	if (!in) {
		result = error_from_errno();
		close_if_open(fd);
		return result;
	}
	while (!result && (length = getline(&text, &capacity, in)) > 0) {
		text[length - 1] = '\0';
		if (!parse_line(text, &line))
			continue;
		*kernel_bytes += line.module ? 0 : (size_t)length;
		result = visit(context, &line);
	}
	free(text);
	fclose(in);
	return result;
}

int kallsyms_file_read_all(struct kallsyms_file *file, kallsyms_visit_fn *visit, void *context)
{
	*file = (struct kallsyms_file){ 0 };
	for (size_t i = 0; i < KALLSYMS_SPARES; i++)
		file->spares[i].fd = -1;
	return read_lines(open(PATH, O_RDONLY | O_CLOEXEC), visit, context, &file->kernel_bytes);
}

int kallsyms_file_read_modules(struct kallsyms_file *file, kallsyms_visit_fn *visit, void *context)
{
	int fd = file->spares[0].fd;
	size_t ignored = 0;

	memmove(file->spares, file->spares + 1, sizeof(file->spares) - sizeof(*file->spares));
	file->spares[KALLSYMS_SPARES - 1].fd = -1;
	file->spares[KALLSYMS_SPARES - 1].position = 0;
	return read_lines(fd >= 0 ? fd : open(PATH, O_RDONLY | O_CLOEXEC), visit, context,
			  &ignored);
}

void kallsyms_file_advance(struct kallsyms_file *file, bool fully)
{
	size_t goal = file->kernel_bytes - MIN(file->kernel_bytes, MARGIN_BYTES), i = 0;
	char discarded[4096];
	ssize_t got = 1;

	while (i < KALLSYMS_SPARES && file->spares[i].position >= goal)
		i++;
	if (i == KALLSYMS_SPARES)
		return;
	if (file->spares[i].fd < 0)
		file->spares[i].fd = open(PATH, O_RDONLY | O_CLOEXEC);
	if (!fully)
		goal = MIN(goal, file->spares[i].position + SLICE_BYTES);
	while (file->spares[i].position < goal && got > 0) {
		got = read(file->spares[i].fd, discarded,
			   MIN(sizeof(discarded), goal - file->spares[i].position));
		file->spares[i].position += got > 0 ? (size_t)got : 0;
	}
}

void kallsyms_file_close(struct kallsyms_file *file)
{
	for (size_t i = 0; i < KALLSYMS_SPARES; i++)
		close_if_open(file->spares[i].fd);
}
