/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the settings that say how long a socket or a terminal of another process blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A member is 0 if it is not set, or cannot be read. */
struct file_settings {
	uint64_t timeout; /* a socket's timeout in this direction */
	uint64_t least; /* the bytes that a read waits for */
};

struct file_settings file_settings_of(pid_t pid, int fd, bool receives);
