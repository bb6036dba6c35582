/* Removes what threads have left behind from a snapshot, so that it keeps no block alive. */
#pragma once

#include "process_files.h"
#include "scan/copy/process_memory.h"

/* The marker only tells where the blocks are. */
int stale_pointers_blank(struct memory_snapshot *copy, const struct process_files *files,
			 const struct marker *marker);
