/* The way to the tracer. No function here waits for one that has gone. */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>

#include "preload_abi.h"

#pragma GCC visibility push(hidden)

/* The kernel zeroes this in a forked child, whichever way the fork was made. */
struct attachment {
	struct wire_area *_Atomic area;
	_Atomic bool begun;
	long pid;
};

extern struct attachment *attachment;
extern struct wire_control *control;

/* The slow part of tracer_area(). */
struct wire_area *tracer_attach(void);
/* Sends a message that has no answer. */
void tracer_tell(enum wire_topic topic, int other, const char *path);

void tracer_wake(void);
/* Sleeps a little while the futex has this value. False if the tracer has gone. */
bool tracer_await(_Atomic uint32_t *futex, uint32_t value);
/* Returns once the tracer has read all that is written, and then our mappings. */
void tracer_catch_up(void);

#pragma GCC visibility pop

/* This process's rings; or NULL if it is not being traced. */
static inline struct wire_area *tracer_area(void)
{
	struct wire_area *area = atomic_load_explicit(&attachment->area, memory_order_acquire);

	if (area &&
	    !(atomic_load_explicit(&control->tracer, memory_order_relaxed) & FUTEX_OWNER_DIED))
		return area;
	return tracer_attach();
}
