/* SPDX-License-Identifier: GPL-2.0 */
/* What turnover.c remembers and the verdicts read. It is private to this folder. */
#pragma once

#include "size_class.h"
#include "turnover.h"
#include "util/hashmap.h"

#define TURNOVER_POINTS 64

/* Numbers of blocks, by class. */
struct class_counts {
	int64_t traced[SIZE_CLASSES];
	int64_t net[SIZE_CLASSES]; /* the change since the start, of all blocks */
	/* Of the bytes in `net`, these were gained by programs that came and went. */
	double passing;
};

/* Under sampling, this is one running program's part in the net counts. */
struct program_counts {
	uint64_t since; /* the time of its first count, from the start */
	int64_t net[SIZE_CLASSES];
};

/* The live blocks of one stack, for a range of classes that covers all that it has used. */
struct stack_classes {
	uint8_t first, count;
	int64_t blocks[];
};

/* The free of an older block whose size the source cannot tell. */
struct unsized_free {
	uint64_t key; /* a hash of its address; 0 for none */
	uint64_t time; /* from the start */
};

struct turnover {
	uint64_t started;
	uint64_t sample_interval;
	uint64_t count_interval; /* the most addresses that one counted address has stood for */
	struct class_counts now;

	/* Point i has the counts at i << shift after the start. The scale doubles as needed. */
	struct class_counts points[TURNOVER_POINTS];
	size_t point_count;
	uint64_t next_point; /* its event time */
	uint8_t shift;

	struct hashmap programs; /* struct program_counts, by space */
	struct stack_classes **stacks; /* by id */
	size_t capacity;
	size_t stack_memory;
	struct unsized_free *unsized; /* a hash table that forgets; or NULL */
	uint64_t unsized_count; /* the frees whose size is still unknown */
};
