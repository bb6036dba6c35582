/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the files of code that a command will start with, before it runs. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Finds the real path of a command. A bare name is looked up in PATH. */
bool command_locate(const char *name, char path[PATH_MAX]);

/* The descriptor is borrowed. A result other than 0 ends the walk. */
typedef int command_file_visitor(void *context, int fd, const char *path);

/*
 * Visits the program, or a script's interpreter, and then its libraries. What cannot be found is
 * skipped: the exec will report it.
 */
int command_files_visit(const char *name, command_file_visitor *visit, void *context);
