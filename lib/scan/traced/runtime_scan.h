/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the blocks that a language's runtime has allocated, and still holds by its own globals.
 * It reads a few pages of the process, does not stop it, and works without --scan.
 */
#pragma once

#include "live_view.h"
#include "scan/image/process_files.h"

/*
 * This must come before runtime_scan(), and may be slow for a new program. Any thread may call it.
 */
int runtime_scan_prepare(const struct process_files *files);

struct runtime_query {
	const struct process_files *files;
	pid_t tid; /* of a thread that is alive */
	const struct live_view *live;
	uint32_t space;
	uint64_t sample_interval; /* or 0 */
	bool has_older_blocks; /* it had allocated before we attached */
};

/*
 * Adds the blocks to `found`, and tells whether the runtime can have no others. What cannot be read
 * holds nothing. Only the tracing thread may call this.
 */
int runtime_scan(const struct runtime_query *query, struct range_list *found,
		 enum runtime_state *state);
