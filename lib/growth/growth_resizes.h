/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Follows blocks that are replaced by larger ones: a realloc, or a vector that allocates, copies
 * and frees. No event links the two blocks, and they may come from different stacks, so a free and
 * a larger allocation that are close in time are taken for one resize.
 *
 * A block that doubles changes too seldom for a trend of its stack's level. But each resize tells
 * when the contents outgrew the old size, and those points lie on the line along which they grow.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The caller leaves out blocks that are smaller than this. */
#define RESIZE_MIN_SIZE 256
#define RESIZE_MAX_SIZE (INT64_C(1) << 56)
#define RESIZE_CLASSES 64 /* classes of size, one for each power of two */
#define RESIZE_POINTS 4
#define RESIZE_WAYS 4
#define RESIZE_CHAINS 256

struct resize_block {
	uint64_t born;
	uint64_t size; /* 0 for no block */
	uint32_t stack;
};

/* A block, and when its predecessors were outgrown. */
struct resize_chain {
	struct resize_block block;
	uint64_t began;
	struct resize_point {
		uint64_t time, size;
	} points[RESIZE_POINTS]; /* the latest last; the others are thinned out */
	unsigned int count;
};

/* A zeroed set is empty. All of its members are private. */
struct resizes {
	uint64_t births[RESIZE_CHAINS]; /* of the chains' blocks, to search within a cache line */
	struct resize_chain chains[RESIZE_CHAINS];
	struct resize_class {
		struct resize_block newest; /* the newest block, if it is still live */
		/* The chain that may get a successor until the deadline. */
		struct resize_chain freed;
		uint64_t deadline;
		bool passed_on; /* `freed` has a successor from another stack already */
		uint64_t reached, reached_age; /* when a slow chain first got this large */
	} classes[RESIZE_CLASSES];
	uint64_t deadline; /* the latest of all classes */
};

/* A live block that has been growing. */
struct resize_growth {
	uint32_t stack;
	uint64_t size;
	uint64_t span; /* for how long it has been growing */
	double rate; /* in bytes a nanosecond */
	uint64_t resized, due; /* its last resize, and the time by which the next must have come */
};

void resizes_born(struct resizes *resizes, struct resize_block block);
/* `level` is what the block's stack holds, the block included. */
void resizes_died(struct resizes *resizes, struct resize_block block, uint64_t time,
		  uint64_t level);

/* Returns how many it has found. */
size_t resizes_growing(const struct resizes *resizes,
		       struct resize_growth found[static RESIZE_CHAINS]);
