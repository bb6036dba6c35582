/*
 * A live source of events. A monitor opens it, and the run loop drives it:
 *
 *	open, [fork, prepare_child], start, [exec, launched], drain..., stop, close
 *
 * Opening checks all that can be checked, and touches no target. The modules behind the frames
 * belong to the source, so it is closed only after the last report.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "error.h"
#include "event.h"
#include "origin.h"

struct source;

enum drain {
	DRAIN_READY, /* what is old enough to be in order */
	DRAIN_SETTLED, /* all that happened before this call, and every loss: a report follows */
	DRAIN_INSPECTED, /* the same for a snapshot, which also deserves the costly evidence */
};

struct source_ops {
	/* Optional. Runs in the launched command's process, just before its exec. */
	void (*prepare_child)(struct source *source);
	/* On return no event can be missed. `child` awaits its exec; 0 if nothing is launched. */
	int (*start)(struct source *source, pid_t child, struct error *error);
	/* Optional. The child has been let go, and its exec has succeeded. */
	int (*launched)(struct source *source, struct error *error);
	/* Never waits for the target, so that signals and timers keep their turn. */
	int (*drain)(struct source *source, enum drain how, const struct sink *sink,
		     struct error *error);
	/* Ends tracing, and delivers everything that is left. */
	int (*stop)(struct source *source, const struct sink *sink, struct error *error);
	/* Undoes all that open and start did, wherever they got to. */
	void (*close)(struct source *source);

	/*
	 * For a scan, of a process that is stopped and drained: whether the thread may be inside
	 * realloc() or its kin, whose new block has had no event yet. Sets `old` to the block that
	 * the call was given, unless the thread is sure to hold a pointer to it.
	 */
	bool (*is_resizing)(struct source *source, uint32_t space, pid_t tid, uint64_t *old);
	/*
	 * Optional, for a scan: finds a process that waits at its exit, and the thread that does,
	 * until it is dismissed. Without these, a launched command is followed with ptrace.
	 */
	bool (*find_exiting)(struct source *source, uint32_t *space, pid_t *tid);
	void (*resume_exit)(struct source *source, uint32_t space);
};

struct source {
	const struct source_ops *ops;
	struct origin origin; /* the run loop fills in the host and the times */
	int fd; /* readable when a drain is urgent; or -1 */
	uint64_t period; /* the longest time between two drains */
	bool finished; /* the targets are gone, or the source has given up */
	bool incomplete; /* part of the target could not be traced, and a warning has said which */
	char status[48]; /* a few words for the status line */
};
