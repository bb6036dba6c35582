/* The processes that an engine of the heap monitor traces, as the target of a scan. */
#pragma once

#include "engine.h"
#include "scan/scanner.h"

int process_target_open(struct scan_target **result, const struct engine_hooks *hooks);
/* For a run without --scan: it only finds the blocks that runtimes keep, and stops nothing. */
int runtime_target_open(struct scan_target **result, const struct engine_hooks *hooks);
