/* SPDX-License-Identifier: GPL-2.0 */
/* Inspects the processes that an engine of the heap monitor traces. */
#pragma once

#include "engine.h"
#include "scan/inspector.h"

enum scan_demand {
	/* No process is scanned or stopped. */
	SCAN_NOT_WANTED,
	/*
	 * The user has not asked for a scan. A process is scanned at its exit or at the end of the
	 * run, and never for a snapshot. A failure is a note, and leaves the evidence complete.
	 */
	SCAN_BY_DEFAULT,
	/* Every snapshot has a scan too. A failure is a warning, and the evidence is incomplete. */
	SCAN_REQUIRED,
};

/*
 * The blocks that runtimes keep are looked for whatever the demand. Unless `max_pause` is 0, no
 * scan stops a process for longer.
 */
int heap_inspector_open(struct inspector **result, const struct engine_hooks *hooks,
			enum scan_demand demand, uint64_t max_pause);
