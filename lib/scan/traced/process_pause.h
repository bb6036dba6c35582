/* SPDX-License-Identifier: GPL-2.0 */
/* The part of a scan that stops the process. */
#pragma once

#include "scan/process/process_roots.h"
#include "traced_internal.h"

struct scan_pass {
	struct heap_inspector *inspector;
	struct inspected_process *process;
	bool exiting;
	pid_t exiting_tid; /* the thread that has called exit(); or 0 */
	pid_t tid; /* any that is alive */

	struct process_heap heap;
	/* The memory is read through a window, and the process stays stopped meanwhile. */
	bool streams;
	size_t buffer_size;
	uint64_t spare_memory; /* under the cap, beyond what marking the traced blocks takes */
	size_t uncertain; /* of the blocks */
	bool resizing;
	/* No block has been allocated unseen since the trace began. */
	bool is_trace_whole;
	/* The limit on the pause has let the process go before the pass was done with it. */
	bool ran_out;
	uint64_t time, pause, expected_pause;
	struct error why;
};

/*
 * Fills in the heap, but for its files. A failure may be explained in `why`. If the pass streams,
 * a success leaves the process stopped until process_resume().
 */
int process_pause(struct scan_pass *pass);
/* Lets the process go, unless that has been done. */
void process_resume(struct scan_pass *pass);
/* Fails if what has been read through the window cannot be trusted. */
int process_pause_check(struct scan_pass *pass);
/* Drains while a job reads the image, and then makes that check. */
int process_pause_run_job(struct scan_pass *pass, int (*job)(void *data), void *data);
/* This comes before each drain while the process is stopped, and lets it go at the limit. */
void process_pause_keep_limit(struct scan_pass *pass);
