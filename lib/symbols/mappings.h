/*
 * The code that one process has mapped, as of the event being handled.
 *
 * Symbols belong to the moment of allocation: an address becomes (module, offset) when it is
 * seen, and the file stays open, so that its names survive an unload, a deletion or an exit.
 */
#pragma once

#include <sys/types.h>

#include "error.h"
#include "stack.h"

/* Every binary met in a run. It must outlive the frames that point into it. */
struct binaries;
struct mappings;

struct binaries *binaries_new(const char *const *debug_dirs, size_t debug_dir_count,
			      const struct notes *notes);
void binaries_free(struct binaries *binaries);

/* One executable mapping, as /proc/PID/maps or PERF_RECORD_MMAP2 gives it. */
struct mapping {
	uint64_t start, end;
	uint64_t file_offset;
	const char *path; /* as the process sees it */
	uint64_t device, inode; /* to check that we open the same file; 0 if unknown */
};

struct mappings *mappings_new(struct binaries *binaries, pid_t pid);
struct mappings *mappings_fork(const struct mappings *parent, pid_t pid);
void mappings_free(struct mappings *mappings);

/* Adds a mapping in place of whatever it overlaps. */
int mappings_add(struct mappings *mappings, const struct mapping *mapping);
/* Adds what /proc/PID/maps lists now. */
int mappings_load(struct mappings *mappings);

/* Changes whenever an address may have changed its meaning, and is never shared by two that
 * differ: a key for caches of raw stacks. */
uint64_t mappings_generation(const struct mappings *mappings);
bool mappings_contain(const struct mappings *mappings, uint64_t address);

/* The frame of a return address; one in no mapping has no module. NULL if memory runs out. */
struct frame *mappings_frame(struct mappings *mappings, struct stack_table *stacks,
			     uint64_t address);
