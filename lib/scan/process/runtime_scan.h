/*
 * Finds the blocks that a language's runtime has allocated, and still holds by its own globals.
 * It reads a few pages of the process, does not stop it, and works without --scan.
 */
#pragma once

#include "live_view.h"
#include "process_files.h"

/* Comes first, and may be slow for a new program. Any thread may call it. */
int runtime_scan_prepare(const struct process_files *files);

/*
 * Adds the blocks to `found`. Takes a thread that is alive. What cannot be read holds nothing. Only
 * the tracing thread may call this.
 */
int runtime_scan(const struct process_files *files, pid_t tid, const struct live_view *live,
		 uint32_t space, struct range_list *found);
