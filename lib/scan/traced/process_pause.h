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
	size_t buffer_size;
	uint64_t spare_memory; /* under the cap, beyond what marking takes */
	size_t uncertain; /* of the blocks */
	bool resizing;
	uint64_t time, pause;
	struct error why;
};

/* Fills in the heap, but for its files. A failure may be explained in `why`. */
int process_pause(struct scan_pass *pass);
