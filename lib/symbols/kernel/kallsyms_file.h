/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads /proc/kallsyms. The kernel's own symbols come first and take a long time to format, and a
 * module may be gone again in less. So a descriptor is kept read up to where they end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kallsyms_line {
	uint64_t address;
	char type;
	const char *name;
	const char *module; /* NULL in the kernel itself */
};

/* The line is borrowed. A result other than 0 ends the reading. */
typedef int kallsyms_visit_fn(void *context, const struct kallsyms_line *line);

#define KALLSYMS_SPARES 3

struct kallsyms_file {
	size_t kernel_bytes; /* where the kernel's own symbols end */
	struct {
		int fd;
		size_t position;
	} spares[KALLSYMS_SPARES];
};

int kallsyms_file_read_all(struct kallsyms_file *file, kallsyms_visit_fn *visit, void *context);
/* Visits the modules' symbols, and perhaps a few others. */
int kallsyms_file_read_modules(struct kallsyms_file *file, kallsyms_visit_fn *visit, void *context);
/* Advances one spare descriptor: all the way, or by a few milliseconds' worth. */
void kallsyms_file_advance(struct kallsyms_file *file, bool fully);
/* The file must have been through kallsyms_file_read_all(). */
void kallsyms_file_close(struct kallsyms_file *file);
