/* SPDX-License-Identifier: GPL-2.0 */
/* The resident size of a process, by kind of mapping. */
#pragma once

#include <sys/types.h>

#include "profile.h"

struct resident_size {
	int64_t parts[MEMORY_PARTS]; /* every part but MEMORY_BEFORE and MEMORY_TRACED */
	/*
	 * This is mapped with MAP_NORESERVE, as the heaps of jemalloc and node are. No part
	 * includes it.
	 */
	int64_t reserved;
	bool uses_break; /* it has memory below the break, as with glibc's allocator */
	bool reserved_has_block;
};

/*
 * A page that a fork shares counts in proportion. So do shared memory and files if the process is
 * one of `several`. `block` is the address of some heap block, or 0. Returns false if the process
 * is gone.
 */
bool resident_read(pid_t pid, bool several, uint64_t block, struct resident_size *size);
