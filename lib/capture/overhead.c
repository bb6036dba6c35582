/* Charges each hit with the time until the next, up to what its trap can have cost. */
#include "capture/overhead.h"

#include "util/base.h"
#include "util/clock.h"

#define WINDOW (250 * MILLISECOND)
/* For as long as no two hits have come close together. */
#define DEAREST_TRAP (20 * MICROSECOND)
/* The usual trap takes longer than the quickest. */
#define USUAL_COST(shortest) (2 * (shortest))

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

		*shortest = MIN(*shortest ? *shortest : DEAREST_TRAP, interval);
		thread->spent += MIN(interval, USUAL_COST(*shortest));
		overhead->busiest = MAX(overhead->busiest, thread->spent);
	}
	thread->last_time = time;
	thread->last_trap = trap;
}

bool overhead_read(struct overhead *overhead, uint64_t now, unsigned int *percent)
{
	uint64_t length = now - overhead->window;

	if (length < WINDOW)
		return false;
	*percent = (unsigned int)MIN(100 * overhead->busiest / length, 99);
	overhead->window = now;
	overhead->busiest = 0;
	return true;
}
