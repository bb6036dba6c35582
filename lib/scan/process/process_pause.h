/* The part of a scan that stops the process. */
#pragma once

#include "process_internal.h"
#include "process_roots.h"

struct scan_pass {
	struct process_target *scan;
	struct scanned_process *process;
	bool exiting;
	pid_t exiting_tid; /* the thread that has called exit(); or 0 */
	pid_t tid; /* any that is alive */

	struct process_heap heap;
	size_t buffer_size;
	uint64_t spare_memory; /* under the cap, beyond what marking takes */
	size_t uncertain; /* of the blocks */
	bool resizing;
	uint64_t time, pause;
	struct error why;
};

/* Fills in the heap, but for its files. A failure may be explained in `why`. */
int process_pause(struct scan_pass *pass);
