// SPDX-License-Identifier: GPL-2.0
/* Charges each hit with the time until the next, up to what its trap can have cost. */
#include "overhead.h"

#include "proc/proc.h"
#include "util/base.h"
#include "util/clock.h"

#define WINDOW (250 * MILLISECOND)
#define MAX_THREADS_PER_CPU 20
/* This cost is assumed until two hits have come closer together. */
#define MAX_TRAP_COST (20 * MICROSECOND)
/* A typical trap takes longer than the fastest. */
#define TYPICAL_COST(shortest) (2 * (shortest))

void overhead_add(struct overhead *overhead, struct thread_overhead *thread, enum trap trap,
		  uint64_t time)
{
	uint64_t *shortest = &overhead->shortest[thread->last_trap];

	if (thread->window != overhead->window) {
		thread->window = overhead->window;
		thread->spent = 0;
	}
	if (thread->last_time && time > thread->last_time) {
		uint64_t interval = time - thread->last_time;

		*shortest = MIN(*shortest ? *shortest : MAX_TRAP_COST, interval);
		thread->spent += MIN(interval, TYPICAL_COST(*shortest));
		if (thread->spent > overhead->busiest) {
			overhead->busiest = thread->spent;
			overhead->busiest_tid = thread->tid;
		}
	}
	thread->last_time = time;
	thread->last_trap = trap;
}

/* Returns how long a thread has been ready and not running, or 0 if that is not known. */
static uint64_t time_waited(uint32_t tid)
{
	unsigned long waited = 0;

	if (tid)
		process_scanf((pid_t)tid, "schedstat", "", "%*u %lu", &waited);
	return waited;
}

bool overhead_read(struct overhead *overhead, uint64_t now, unsigned int *percent)
{
	uint64_t length = now - overhead->window, waited;

	if (length < WINDOW)
		return false;
	/* On a busy machine, only the time that the thread was not waiting for a CPU counts. */
	waited = time_waited(overhead->watched_tid);
	if (waited > overhead->watched_wait)
		length -=
			MIN(waited - overhead->watched_wait, length - length / MAX_THREADS_PER_CPU);
	overhead->watched_tid = overhead->busiest_tid;
	overhead->watched_wait = time_waited(overhead->busiest_tid);
	*percent = (unsigned int)MIN(100 * overhead->busiest / length, 99);
	overhead->window = now;
	overhead->busiest = overhead->busiest_tid = 0;
	return true;
}
