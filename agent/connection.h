/* SPDX-License-Identifier: GPL-2.0 */
/* The connection to the tracer. No function here waits for a tracer that has gone. */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>

#include "abi/preload_abi.h"

#pragma GCC visibility push(hidden)

/* The kernel zeroes this in a forked child, whichever way the fork was made. */
struct attachment {
	struct abi_area *_Atomic area;
	_Atomic bool begun;
	long pid;
};

extern struct attachment *attachment;
extern struct abi_control *control;
/* This is set once seccomp forbids the calls that a fork or an exec would make for us. */
extern _Atomic bool connection_forbidden;

/* This is the slow part of connection_area(). */
struct abi_area *connection_attach(void);
/* Sends a message that has no answer. If that fails, it counts a stray, and returns false. */
bool connection_notify(enum abi_topic topic, int other, enum abi_obstacle obstacle,
		       const char *path);
/* Tells the tracer that an exec has failed. `told` is the result of connection_notify(). */
void connection_retract_exec(bool told);
/* Ends the tracing of this process, with no system call. */
void connection_abandon(enum abi_blind_spot why);

/* Sleeps a little while the futex has this value. Returns false if the tracer has gone. */
bool connection_await(_Atomic uint32_t *futex, uint32_t value);
void connection_wake(void);
/*
 * Waits until the tracer has read all that is written, and then our mappings. Returns false if the
 * wait was given up.
 */
bool connection_sync(void);

#pragma GCC visibility pop

/*
 * Returns this process's rings, or NULL if it is not traced. The acquire pairs with the store in
 * attach().
 */
static inline struct abi_area *connection_area(void)
{
	struct abi_area *area = atomic_load_explicit(&attachment->area, memory_order_acquire);

	if (area &&
	    !(atomic_load_explicit(&control->tracer, memory_order_relaxed) & FUTEX_OWNER_DIED))
		return area;
	return connection_attach();
}
