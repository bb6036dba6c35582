/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells whether a program can take the preloaded library. The tracer asks before it launches a
 * command, and the agent before each exec, so this allocates nothing and makes no system call by
 * itself.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/preload_abi.h"

#define MAX_INTERPRETERS 5
#define MAX_SCRIPT_LINE 256

struct program_reader {
	int (*open)(const char *path); /* a regular file; negative if it fails */
	long (*read)(int fd, void *bytes, size_t size, uint64_t offset);
	int (*close)(int fd);
	char buffer[32 << 10];
};

/* Follows "#!". What cannot be read is no obstacle: the exec will report it. */
enum abi_obstacle program_check(struct program_reader *reader, const char *path);

/* Takes the start of a file. Cuts out the interpreter that its "#!" names, or returns NULL. */
const char *program_interpreter(char *line);
/*
 * Looks for a command in the folders of `list`, which is PATH or NULL. Writes to `path`, which has
 * room for PATH_MAX bytes, the first candidate that `accepts` takes.
 */
bool program_search(const char *list, const char *name, char *path,
		    bool (*accepts)(const char *path));
