/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Estimates the share of a thread's time that goes into traps.
 *
 * The time from a hit to the thread's next holds one trap and some work. The shortest such time
 * is therefore about what that kind of trap costs on this machine, and needs no calibration.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum trap {
	TRAP_EMULATED,
	TRAP_STEPPED,
	TRAP_RETURN,
	TRAP_KINDS
};

/* Both start zeroed, but for the tid. */
struct overhead {
	uint64_t shortest[TRAP_KINDS];
	uint64_t window; /* when the present window began */
	uint64_t busiest; /* the most that one thread has spent in it */
	uint32_t busiest_tid;
	uint32_t watched_tid; /* the busiest of the window before; or 0 */
	uint64_t watched_wait; /* how long that thread had waited for a CPU by then */
};

struct thread_overhead {
	uint32_t tid; /* for its owner to set */
	uint64_t last_time, window, spent;
	enum trap last_trap;
};

void overhead_add(struct overhead *overhead, struct thread_overhead *thread, enum trap trap,
		  uint64_t time);

/* Once a window is long enough, ends it and gives the busiest thread's share, from 0 to 99. */
bool overhead_read(struct overhead *overhead, uint64_t now, unsigned int *percent);
