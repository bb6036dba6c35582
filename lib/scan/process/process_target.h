/* The processes that an engine of the heap monitor traces, as the target of a scan. */
#pragma once

#include "engine.h"
#include "scan/scanner.h"

enum scan_demand {
	/* Only the blocks that runtimes keep are looked for, and no process is stopped. */
	SCAN_NOT_WANTED,
	/*
	 * The user has not asked for a scan. A process is scanned at its exit or at the end of the
	 * run, and never for a snapshot. A failure is a note, and leaves the evidence complete.
	 */
	SCAN_BY_DEFAULT,
	/* Every snapshot has a scan too. A failure is a warning, and the evidence is incomplete. */
	SCAN_REQUIRED,
};

int process_target_open(struct scan_target **result, const struct engine_hooks *hooks,
			enum scan_demand demand);
