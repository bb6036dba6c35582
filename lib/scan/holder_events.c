/* From the paths that a search has found to events. */
#include "holders.h"
#include "sources/pump.h"

int holders_deliver(struct pump *pump, const struct event *scan, const struct holder_path *paths,
		    size_t count)
{
	for (const struct holder_path *path = paths; path < paths + count; path++) {
		struct holder_step steps[HOLDER_MAX_STEPS];
		struct holder holder = { path->root, path->held, steps, path->step_count };
		struct event event = { .time = scan->time,
				       .kind = EVENT_HOLDER,
				       .space = scan->space,
				       .held = { path->stack, &holder },
				       .pid = scan->pid };

		for (size_t i = 0; i < path->step_count; i++) {
			const struct path_step *step = &path->steps[i];

			steps[i] = (struct holder_step){ step->stack, step->repeats, step->label };
		}
		pump_deliver(pump, &event);
	}
	return pump->failure;
}
