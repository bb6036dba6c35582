/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps a stop from showing in the system calls that threads are blocked in.
 *
 * The kernel restarts most calls by itself. Some fail with EINTR, and some return what they have
 * done so far. Those are mended while the thread is stopped, so that they go on even if we are
 * killed next. A thread in a call that cannot be mended must not be stopped at all.
 */
#pragma once

#include <sys/types.h>

#include "error.h"
#include "util/hashmap.h"

/* A zeroed one is empty. */
struct blocked_calls {
	struct hashmap notes; /* by tid */
	pid_t pid; /* the process that `places` describes; or 0 */
	struct code_places {
		uint64_t libc_start, libc_end; /* both 0 unless libc is a shared library */
		uint64_t vdso_start, vdso_end;
	} places;
	/*
	 * A timeout then starts afresh where only a continuation could shorten it, and a call that
	 * needs one prevents the stop. Only a call that begins after the survey still gets one.
	 */
	bool forbids_writes;
};

/*
 * Notes what the threads of a running process are blocked in, and since when. Fails with -EBUSY if
 * this is no moment to stop it; `why` is then as in "cannot trace process 7: ...".
 */
int blocked_calls_survey(struct blocked_calls *calls, pid_t pid, struct error *why);
/* Mends the call of a thread that has just stopped, for us or for a signal that it ignores. */
void blocked_calls_mend(struct blocked_calls *calls, pid_t pid, pid_t tid);
/* Does the part of that which must wait until the thread is about to go on. */
void blocked_calls_mend_late(struct blocked_calls *calls, pid_t tid);
void blocked_calls_release(struct blocked_calls *calls);
