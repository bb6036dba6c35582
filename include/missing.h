/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Why evidence is missing in a way that no count of lost events shows. A gate cannot pass while
 * one of these reasons holds.
 *
 * A live run gives a reason with log_missing(), which becomes an EVENT_MISSING. A reader of a file
 * uses reading_lacks(), and code that makes a profile by itself uses profile_add_missing().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Recordings hold these numbers: add new reasons at the end. */
enum missing_reason {
	MISSING_UNKNOWN, /* an older file says only that its evidence is incomplete */
	/*
	 * A scan that the user did not ask for has left some objects out. This concerns only the
	 * question of what is unreachable.
	 */
	MISSING_DEFAULT_SCAN,
	MISSING_SCAN, /* a scan that the user asked for has failed, or has left objects out */
	MISSING_PROCESS, /* a process or a program of the target was not traced */
	MISSING_CHILDREN, /* the target had children already, and they were not traced */
	MISSING_SURVIVORS, /* descendants were still running when the target ended */
	MISSING_ALLOCATOR, /* some allocations bypass the traced functions */
	MISSING_FREES, /* some frees bypass the traced functions */
	MISSING_DETACHED, /* we stopped tracing a process before the end of the run */
	MISSING_PROBE_HITS, /* the kernel skipped some hits of a probe */
	MISSING_GETS, /* tasks whose gets were not traced have dropped references */
	MISSING_FREE_EVENT, /* the user's events gave out a live address again */
	MISSING_PEAK, /* allocations were lost after the peak, and may have made a higher one */
	MISSING_FORGOTTEN, /* --on-loss reclaim has forgotten objects */
	MISSING_UNRECORDED, /* the disk was too slow, so the recording lacks events */
	MISSING_DAMAGED, /* the file is cut short or damaged */
	MISSING_CAPTURE, /* the tool that wrote the file has left something out */
	MISSING_STACKS, /* --only has left out stacks that are not whole, and might have matched */
	MISSING_INPUT, /* one of the combined profiles saw no allocation */
	MISSING_RECORDS, /* a census could not read the allocator's records, or they disagree */
	MISSING_STOP, /* a census has read a process while that ran */
	MISSING_ROOM, /* a census had too little memory for all of the blocks */
	MISSING_RAM, /* a census of the kernel could not read RAM, and has only the account */
	MISSING_DUMP, /* a core file lacks some of the memory of its process */
	MISSING_REASONS
};

/* A set of reasons has this bit for each. */
static inline uint32_t missing_bit(enum missing_reason reason)
{
	return 1U << reason;
}

static inline void missing_update(uint32_t *reasons, enum missing_reason reason, bool holds)
{
	*reasons &= ~missing_bit(reason);
	*reasons |= holds ? missing_bit(reason) : 0;
}
