/* A copy of everything in a process that may hold a pointer, so that the process can run on. */
#pragma once

#include <sys/types.h>

#include "ptrace/thread_regs.h"
#include "scan/mark.h"

enum region_trait {
	REGION_READABLE = 1 << 0,
	REGION_SHARED = 1 << 1,
	REGION_GUARD = 1 << 2, /* no access at all */
	REGION_UNRESERVED = 1 << 3, /* MAP_NORESERVE */
	REGION_BREAK = 1 << 4, /* [heap] */
	REGION_STACK = 1 << 5, /* [stack] */
	REGION_JEMALLOC = 1 << 6,
	REGION_RINGS = 1 << 7, /* perf-prof's own; if it is private, the injected agent */
	REGION_PRELOADED = 1 << 8, /* the library of the preload engine */
};

struct region {
	uint64_t start, end;
	uint64_t written; /* bytes that may hold pointers, resident or swapped out */
	uint32_t traits;
};

/* Pages that are next to each other in the process are so in the buffer too. */
struct page_run {
	uint64_t start, end;
	size_t offset;
	bool is_protected; /* the process itself may not read it just now */
};

/* Code may keep this much below the stack pointer. */
#define RED_ZONE 128

struct stopped_thread {
	pid_t tid;
	bool is_exiting; /* it has called exit() */
	struct thread_regs regs;
};

/* A zeroed one is empty. */
struct memory_image {
	struct region *regions; /* every mapping, in order */
	size_t region_count, region_capacity;
	uint64_t written; /* of them all */

	struct page_run *runs;
	size_t run_count, run_capacity, last_run;
	unsigned char *buffer;
	size_t buffer_size;

	struct stopped_thread *threads;
	size_t thread_count, thread_capacity;
	uint64_t main_stack_end; /* where the arguments begin */
	bool has_main_thread; /* among them */
	uint64_t *words; /* what the kernel holds for the process */
	size_t word_count, word_capacity;
};

/* These take a thread that is alive, since a leader that has ended shows nothing in /proc. */

/* Reads the regions. */
int process_image_read_regions(struct memory_image *copy, pid_t tid);
/* Makes a buffer of `size` bytes, and faults in `written` of them. That is slow. */
int memory_image_reserve(struct memory_image *copy, size_t size);
/*
 * Copies the regions of a stopped process, and its epoll and timer data. Fails with -ENOBUFS if
 * the buffer is too small, and with -E2BIG if the regions are too large to search.
 */
int process_image_take(struct memory_image *copy, pid_t tid);
int memory_image_add_word(struct memory_image *copy, uint64_t word);
/* Forgets the threads and the words. */
void memory_image_restart(struct memory_image *copy);
void memory_image_release(struct memory_image *copy);

static inline bool region_holds(const struct region *region, uint64_t address)
{
	return region->start <= address && address < region->end;
}

/* NULL if the address is not mapped. */
const struct region *memory_image_region(const struct memory_image *copy, uint64_t address);
/* NULL if the address has not been copied. */
const struct page_run *memory_image_run(const struct memory_image *copy, uint64_t address);
/* Zeroes what we have of this range. */
void memory_image_blank(struct memory_image *copy, uint64_t start, uint64_t end);
struct memory memory_image_memory(struct memory_image *copy);
