/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the profile of a census has beyond its rows, and how those rows are keyed.
 *
 * The stack of such a row is a path of holders. Its innermost frame is the label of the row's own
 * blocks, each further frame that of the blocks which point to them, and its outermost frame is the
 * root. The frame of a label that names a type has that type's file as its module.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* This is the root of lost blocks. The frame inside it is the label of those that head them. */
#define LOST_HOLDER "[unreachable]"
/* This is the root of blocks to which no path was found, and which are not known to be lost. */
#define UNKNOWN_HOLDER "[no holder found]"
/* This is the root of memory outside any allocator's heap, to which no other root leads. */
#define OTHER_MAPPINGS_HOLDER "other mappings"
/* These start the names of roots. A thread's id or an address follows, and then a global's file. */
#define THREAD_STACK_HOLDER "the stack of thread "
#define UNNAMED_GLOBAL_HOLDER "the global at "
#define UNNAMED_GLOBALS_HOLDER "unnamed globals"
/* This stands for the steps that are left out of a path. */
#define OMITTED_STEPS "..."

/* The parts add up to the memory that is resident or swapped out. */
enum census_part {
	CENSUS_IN_USE,
	CENSUS_FREE, /* The allocator keeps this memory, and no block uses it. */
	CENSUS_OVERHEAD, /* These are the allocator's headers and records. */
	CENSUS_STACKS,
	CENSUS_OTHER, /* These are globals, and private mappings that no known allocator owns. */
	CENSUS_SHARED,
	CENSUS_FILES, /* These pages are as their files have them. A core has none. */
	CENSUS_PARTS
};

/* In a difference, the numbers of bytes and of blocks are changes. */
struct census_account {
	/* This is NULL if no allocator was recognised. */
	const char *allocator;
	int64_t parts[CENSUS_PARTS];
	/* These count the blocks in use. Their bytes include pages that were never written to. */
	int64_t blocks, bytes;
	/* The allocator's own statistics would call this many bytes allocated. */
	int64_t allocated;
	/* A check has failed, or the process ran while it was read. */
	bool is_estimate;
	/* The allocator has no records that we can read, so nothing is known to be free. */
	bool has_other_allocator;
	/* The program is an interpreter, whose roots say little. */
	bool is_interpreter;
	/* A core file does not tell what was resident, so pages of zeros count as not written. */
	bool is_of_core;
	/* These two are of a live process. The pause is the longest one. */
	uint32_t pid;
	uint64_t pause;
};
