/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A process at one moment, as a scan sees it: its regions, its threads, its files, and its memory
 * by address. An image needs no run and no live process. For one thread at a time.
 */
#pragma once

#include <sys/types.h>

#include "process_files.h"
#include "ptrace/thread_regs.h"
#include "scan/mark.h"
#include "shared_files.h"

enum region_trait {
	REGION_READABLE = 1 << 0,
	REGION_SHARED = 1 << 1,
	REGION_GUARD = 1 << 2, /* It allows no access at all. */
	REGION_UNRESERVED = 1 << 3, /* MAP_NORESERVE */
	REGION_BREAK = 1 << 4, /* [heap] */
	REGION_STACK = 1 << 5, /* [stack] */
	REGION_JEMALLOC = 1 << 6,
	/* These are perf-prof's own rings; or, if the region is private, the injected agent. */
	REGION_RINGS = 1 << 7,
	REGION_PRELOADED = 1 << 8, /* This is the library of the preload engine. */
	/* This is a ring of io_uring or of AIO, so the kernel may have requests with pointers. */
	REGION_REQUESTS = 1 << 9,
	REGION_CODE = 1 << 10, /* It may be executed, and not written to. */
};

struct region {
	uint64_t start, end;
	/* This many bytes may hold pointers, be they resident or swapped out. */
	uint64_t written;
	uint32_t traits;
	/* This many more bytes are resident, and are as their file has them. */
	uint64_t from_file;
};

/* Pages that the process has written to, and that lie next to each other. */
struct page_run {
	uint64_t start, end;
	/* The runs before it have this many bytes, so this is its place in a copy. */
	size_t offset;
	/* The process itself may not read these pages just now. */
	bool is_protected;
};

/* Code may keep this much below the stack pointer. */
#define RED_ZONE 128
/* So many bytes can be read past the end of an extent, for what starts in its last bytes. */
#define EXTENT_TAIL CONTEXT_SIZE
/* No run is longer, since one system call moves less than 2 GB. */
#define MAX_RUN_SIZE (UINT64_C(1) << 30)

struct stopped_thread {
	pid_t tid;
	bool is_exiting; /* The thread has called exit(). */
	struct thread_regs regs;
};

/* Where the bytes of an image come from, if it has no copy of them. */
struct image_reader {
	/* Reads a part of one run. */
	int (*read)(void *context, uint64_t address, void *bytes, size_t size);
	void (*close)(void *context);
	void *context;
};

/* A zeroed image is empty. Regions and runs are in order of address. */
struct memory_image {
	struct region *regions;
	size_t region_count, region_capacity;
	uint64_t written; /* This is the sum over all regions. */
	struct process_files files;
	/* The image of a live process has these only once they have been asked for. */
	struct shared_files shared_files;

	struct page_run *runs;
	size_t run_count, run_capacity, last_run;
	/* An image has either a copy of all its runs, or a window on them. */
	unsigned char *buffer;
	size_t buffer_size;
	struct image_window *window;
	/* This is the error of the first read that has failed. Such memory reads as zeros. */
	int failure;

	struct stopped_thread *threads;
	size_t thread_count, thread_capacity;
	bool has_main_thread;
	/* The process has started no program since its fork. */
	bool is_fork;
	uint64_t main_stack_end; /* The program's arguments begin there. */
	/* The kernel holds these words for the process, and each may be a pointer. */
	uint64_t *words;
	size_t word_count, word_capacity;
};

/* Returns the traits that a region has because it maps this file. */
uint32_t file_region_traits(const char *path);

/* Adds written pages above all that it has so far. */
int memory_image_add_pages(struct memory_image *image, uint64_t start, uint64_t end,
			   bool is_protected);
int memory_image_add_word(struct memory_image *image, uint64_t word);
/* Makes a buffer of `size` bytes, and faults in `written` of them. That is slow. */
int memory_image_reserve(struct memory_image *image, size_t size);
/* Has the runs read through a window from now on. The image closes the reader, even on failure. */
int memory_image_stream(struct memory_image *image, const struct image_reader *reader);
/* Gives up the copy or the window. */
void memory_image_drop_contents(struct memory_image *image);
/* Forgets the threads and the words. */
void memory_image_restart(struct memory_image *image);
void memory_image_release(struct memory_image *image);

/* Tells whether a thread was outside any system call, and so may have been inside malloc(). */
bool memory_image_has_busy_thread(const struct memory_image *image);
/* Returns NULL if the address is not mapped. */
const struct region *memory_image_region(const struct memory_image *image, uint64_t address);
/* Returns the index of the first run that ends after an address, or the count of runs. */
size_t memory_image_run_after(const struct memory_image *image, uint64_t address);
/* Returns NULL if the page at the address has not been written to. */
const struct page_run *memory_image_run(const struct memory_image *image, uint64_t address);
/* Returns how many bytes of a range lie in written pages. */
uint64_t memory_image_written(const struct memory_image *image, struct address_range range);
/*
 * The written pages, as extents. Through a window an extent is small, and any other read of the
 * image ends its life. Reads in order of address are then far cheaper than others.
 */
struct memory memory_image_memory(struct memory_image *image);
/*
 * Reads what the process would find there. A page that it has not written to comes from the loaded
 * file that is mapped there, or else is zero. Returns false if a byte is not mapped.
 */
bool memory_image_read(struct memory_image *image, uint64_t address, void *bytes, size_t size);
/* Has a range read as zeros from now on. */
void memory_image_blank(struct memory_image *image, uint64_t start, uint64_t end);

static inline bool region_holds(const struct region *region, uint64_t address)
{
	return region->start <= address && address < region->end;
}

static inline size_t page_run_size(const struct page_run *run)
{
	return run->end - run->start;
}

/* The size of all runs together. */
static inline size_t memory_image_size(const struct memory_image *image)
{
	const struct page_run *last = image->run_count ? &image->runs[image->run_count - 1] : NULL;

	return last ? last->offset + page_run_size(last) : 0;
}
