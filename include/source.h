/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A live source of events. A monitor opens it, and the run loop drives it:
 *
 *	open, [fork, prepare_child], start, [exec, launched],
 *	drain..., [stop_allocations], stop, close
 *
 * Opening checks all that can be checked, and touches no target. The modules behind the frames
 * belong to the source, so it is closed only after the last report.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "error.h"
#include "event.h"
#include "live_view.h"
#include "origin.h"

struct file_chores;
struct hashmap;
struct source;

enum drain {
	DRAIN_READY, /* deliver the events that are old enough to be in order */
	DRAIN_ALL, /* deliver every event and loss up to now, since a report follows */
};

struct source_ops {
	/* Optional. Runs in the launched command's process, just before its exec. */
	void (*prepare_child)(struct source *source);
	/*
	 * Once this has returned, no event can be missed. `child` awaits its exec, or is 0 if
	 * nothing is launched. `live` is NULL if the consumer keeps no objects.
	 */
	int (*start)(struct source *source, pid_t child, const struct live_view *live,
		     struct error *error);
	/* Optional. The child has been let go, and its exec has succeeded. */
	int (*launched)(struct source *source, struct error *error);
	/* It never waits for the target, so that signals and timers keep their turn. */
	int (*drain)(struct source *source, enum drain how, const struct sink *sink,
		     struct error *error);
	/*
	 * Optional. Once the command has exited, tells whether to go on a little for its
	 * descendants.
	 */
	bool (*awaits_descendants)(struct source *source);
	/* Optional. Once the target has ended, waits for the frees that the kernel has deferred. */
	int (*stop_allocations)(struct source *source, const struct sink *sink);
	/* Ends tracing, and delivers everything that is left. */
	int (*stop)(struct source *source, const struct sink *sink, struct error *error);
	/*
	 * Optional. Makes a key of each stack that a later event may name without interning it
	 * anew. The stacks of a source without this are never freed.
	 */
	int (*list_stacks)(struct source *source, struct hashmap *in_use);
	/* Optional. Releases the files that it no longer needs, as dsos_plan_release() does. */
	int (*release_files)(struct source *source, uint64_t now, struct file_chores **chores);
	/* Undoes all that open and start did, wherever they got to. */
	void (*close)(struct source *source);
};

struct source {
	const struct source_ops *ops;
	struct origin origin; /* the run loop fills in the host and the times */
	int fd; /* readable when a drain is urgent; or -1 */
	uint64_t period; /* the longest time between two drains */
	/* It has given these reasons for missing evidence, and all of their causes have ended. */
	uint32_t missing_over;
	/* Since this time, no process is traced although one that was still runs; or 0. */
	uint64_t blind_since;
	bool finished; /* the targets are gone, or the source has given up */
	/* An EVENT_RESTART may yet take back all that has been delivered. */
	bool is_provisional;
	bool leaves_patches; /* it could not take all of its changes back, and has said so */
	char status[48]; /* a few words for the status line */
};
