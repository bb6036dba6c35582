// SPDX-License-Identifier: GPL-2.0
/* Turns the paths that a search has found into events. */
#include "holders.h"
#include "sources/pump.h"

int holders_deliver(struct pump *pump, const struct event *scan, const struct holder_path *paths,
		    size_t count)
{
	for (const struct holder_path *path = paths; path < paths + count; path++) {
		struct holder holder = { path->root, path->held, path->steps, path->step_count };
		struct event event = { .time = scan->time,
				       .kind = EVENT_HOLDER,
				       .flags = path->is_of_lost_blocks ? EVENT_INDIRECT : 0,
				       .space = scan->space,
				       .held = { path->stack, &holder },
				       .pid = scan->pid };

		pump_deliver(pump, &event);
	}
	return pump->failure;
}
