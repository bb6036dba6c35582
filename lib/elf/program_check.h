/*
 * Whether a program can take the preloaded library. The tracer asks before it launches a command,
 * and the agent before each exec, so this allocates nothing and makes no system call by itself.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/preload_abi.h"

struct program_reader {
	int (*open)(const char *path); /* a regular file; negative if it fails */
	long (*read)(int fd, void *bytes, size_t size, uint64_t offset);
	void (*close)(int fd);
	char buffer[32 << 10];
};

/* Follows "#!". What cannot be read is no obstacle: the exec will report it. */
enum abi_obstacle program_check(struct program_reader *reader, const char *path);
