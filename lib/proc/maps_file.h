/* SPDX-License-Identifier: GPL-2.0 */
/* Reads /proc/PID/maps, and /proc/PID/smaps, which adds the memory that each mapping uses. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* This is one mapping, as /proc/PID/maps or PERF_RECORD_MMAP2 gives it. */
struct mapping {
	uint64_t start, end;
	uint64_t file_offset;
	const char *path; /* as the process sees it; empty for anonymous memory */
	/* These let us check that we open the same file. They are 0 or NULL if unknown. */
	uint64_t device, inode;
	const char *build_id; /* in hex */
};

/* These stand for the letters of "VmFlags:" that matter to us. */
enum vm_flag {
	VM_UNRESERVED = 1 << 0, /* MAP_NORESERVE */
	VM_MAY_WRITE = 1 << 1,
	VM_DEVICE = 1 << 2,
	VM_HAS_GUARD = 1 << 3, /* It has guard markers, which came with Linux 6.13. */
};

/* The sizes are in bytes. */
struct smaps_entry {
	struct mapping mapping;
	char access[5]; /* as in "r-xp" */
	uint64_t rss, pss, anonymous, swap, hugetlb;
	uint32_t flags; /* of enum vm_flag */
};

/* A visitor returns 0 to go on. Anything else ends the walk, and is the walk's result. */
typedef int maps_file_visitor(void *context, const struct mapping *mapping, const char *access);
typedef int smaps_file_visitor(void *context, const struct smaps_entry *entry);

/* Both visit the mappings in order of address. No two overlap, even if the process is running. */
int maps_file_visit(pid_t pid, maps_file_visitor *visit, void *context);
int smaps_file_visit(pid_t pid, smaps_file_visitor *visit, void *context);
