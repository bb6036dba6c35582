/* SPDX-License-Identifier: GPL-2.0 */
/* Finds where the threads of a frozen process will go on: now, or once a signal handler returns. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct resume_point {
	pid_t tid;
	uint64_t pc;
	uint64_t place; /* where a signal frame holds the pc; 0 for the thread's register */
};

struct resume_points {
	struct resume_point *items;
	size_t count, capacity;
};

/* Returns where the mapping at an address ends, or 0 if there is none. */
typedef uint64_t mapping_end_fn(const void *context, uint64_t address);

/* Adds the points of one thread. `memory` is /proc/PID/mem. This works on x86-64 only. */
int resume_points_add(struct resume_points *points, pid_t tid, int memory,
		      mapping_end_fn *mapping_end, const void *context);
int resume_point_move(struct resume_point *point, int memory, uint64_t pc);
