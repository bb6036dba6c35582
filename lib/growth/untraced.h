/* SPDX-License-Identifier: GPL-2.0 */
/* The history of the resident memory that traced blocks do not explain, and whether it grows. */
#pragma once

#include "growth.h"

#define UNTRACED_PERIODS 128

/* A zeroed one is empty. Its times count from the start of the watch, and all of it is private. */
struct untraced_history {
	int64_t levels[UNTRACED_PERIODS]; /* at the end of each period */
	uint64_t last_change;
	uint64_t last_exit; /* when a process last exited; or 0 */
	int64_t highest; /* the highest level so far */
	enum memory_part largest_at_highest;
	int64_t most_traced; /* the most traced bytes so far */
	uint8_t shift; /* log2 of a period's length */
};

/* The memory account has changed. `traced` is what is live on the heaps by then. */
void untraced_note(struct untraced_history *history, uint64_t time,
		   const int64_t memory[MEMORY_PARTS], struct tally traced);

/* Notes that a process has finished. The time that it then waits for a scan does not count. */
void untraced_note_exit(struct untraced_history *history, uint64_t time);

/* Fills in profile->untraced. The profile has its memory account already. */
int untraced_judge(const struct untraced_history *history, const struct growth *growth,
		   struct profile *profile);
