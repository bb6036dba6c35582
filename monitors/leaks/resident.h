/* The resident size of a process, by kind of mapping. */
#pragma once

#include <sys/types.h>

#include "profile.h"

struct resident_size {
	int64_t parts[MEMORY_PARTS]; /* all but MEMORY_BEFORE and MEMORY_TRACED */
	/* Mapped with MAP_NORESERVE, as both jemalloc's heap and node's are. It is in no part. */
	int64_t reserved;
	bool uses_break; /* as glibc's allocator does */
	bool reserved_has_block;
};

/*
 * A page that a fork shares counts in proportion; so do shared memory and files if the process is
 * one of `several`. `block` is the address of some heap block, or 0. False if the process is gone.
 */
bool resident_read(pid_t pid, bool several, uint64_t block, struct resident_size *size);
