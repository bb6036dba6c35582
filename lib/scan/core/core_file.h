/* SPDX-License-Identifier: GPL-2.0 */
/* Makes an image of a process from its core file: the kernel's, gcore's or systemd-coredump's. */
#pragma once

#include <limits.h>

#include "error.h"
#include "scan/image/memory_image.h"

/* What a core tells besides the image. It never has the program's arguments. */
struct core_facts {
	pid_t pid;
	/* This is the program's path, or else its name. It is untrusted text. */
	char command[PATH_MAX];
	/* The file was last written then, in nanoseconds since 1970. A pipe has 0. */
	uint64_t time;
	/* A thread was in epoll_wait(). No core has the pointers that the kernel keeps for that. */
	bool waits_in_epoll;
	/* Unless this is empty, it tells what the core lacks. Nothing may then be called lost. */
	struct error missing;
};

/*
 * Fills an empty image, which then streams its bytes from the core. Pages of zeros count as not
 * written. A path of "-" is stdin. The cache must outlive the image. On failure the image is left
 * empty.
 */
int core_file_open(const char *path, struct file_cache *files, const struct log *notes,
		   struct memory_image *image, struct core_facts *facts, struct error *error);
