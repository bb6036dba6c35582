/* From the paths that a search has found to events. */
#include "holders.h"
#include "scanner.h"

int holders_deliver(struct scanner *scanner, const struct event *scan,
		    const struct holder_path *paths, size_t count)
{
	struct event event = { scan->time, .space = scan->space, .pid = scan->pid };

	for (const struct holder_path *path = paths; path < paths + count; path++) {
		event.kind = EVENT_HOLDER;
		event.address = (uint64_t)path->held.objects;
		event.size = (uint64_t)path->held.bytes;
		event.stack = path->stack;
		event.text = path->root;
		scanner_deliver(scanner, &event);
		event.kind = EVENT_HOLDER_STEP;
		event.address = 0;
		for (size_t i = 0; i < path->step_count; i++) {
			event.size = path->steps[i].repeats;
			event.stack = path->steps[i].stack;
			event.text = path->steps[i].label;
			scanner_deliver(scanner, &event);
		}
	}
	return scanner->failure;
}
