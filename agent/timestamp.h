/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The time of an event.
 *
 * Reading the clock waits for every earlier instruction, and costs more than the rest of a record.
 * While a process has just one ring, the ring itself orders its events, so those that follow a
 * reading within a few microseconds just count on from it.
 */
#pragma once

#include "agent.h"
#include "real_functions.h"
#include "util/clock.h"

#define CLOCK_REUSE 8192 /* cycles */

INLINE uint64_t timestamp_now(void)
{
	struct timespec time;
	uint64_t stamp;

	real.clock_gettime(CLOCK_MONOTONIC, &time);
	stamp = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
	/* A thread's events keep their order on a coarse clock, even if it changes rings. */
	return self.last_time = stamp > self.last_time ? stamp : self.last_time + 1;
}

/* Returns the time for the next record of a ring that the caller has taken. */
INLINE uint64_t timestamp_next(struct abi_area *area, struct abi_ring *ring)
{
#ifdef __x86_64__
	/* A free in flight may land in another ring, so it is checked before rings_used. */
	bool overtakes = atomic_load(&ring->in_flight);

	if (atomic_load(&area->rings_used) == 1 && !cycles_forbidden) {
		uint64_t cycles = __builtin_ia32_rdtsc();

		if (cycles - ring->clock_cycles < CLOCK_REUSE && !overtakes)
			return self.last_time = ++ring->last_time;
		ring->clock_cycles = cycles;
	}
#else
	(void)area;
#endif
	return ring->last_time = timestamp_now();
}

/*
 * Keeps the time of a record that was stamped before it had a ring. The next record must read the
 * clock.
 */
INLINE uint64_t timestamp_earlier(struct abi_ring *ring, uint64_t time)
{
	ring->clock_cycles = 0;
	return time;
}
