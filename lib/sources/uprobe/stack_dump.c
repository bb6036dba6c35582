/*
 * Decides how much stack a return copies.
 *
 * A copy that runs off the top of the stack takes page faults, which cost as much as a trap. So
 * returns are reported by two events, and kernel filters give the hits near the top of the main
 * stack to the one that copies less.
 *
 * A launched command has no such top until it runs. Until then neither event has a filter, and the
 * short copies are ignored. So no hit is missed whenever the filters come, and one that is taken
 * twice finds its call already over.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "uprobe_internal.h"
#include "util/base.h"
#include "util/proc.h"
#include "util/units.h"

#define SHORT_COPY (2 * KIB)
#define NO_TOP SHORT_COPY /* no stack is near it */
#define MAX_FILTER 96

/* Without randomisation, the next program's stack would lie here too, with another top. */
static void find_top(struct uprobe *uprobe)
{
	pid_t pid = uprobe->target.pids.ids[0];
	uint64_t top = thread_is_randomised(pid) ? thread_stat(pid, STAT_STACK_START) : 0;

	uprobe->stack_top = MAX(top, NO_TOP);
}

static const char *write_filter(const struct uprobe *uprobe, const struct probe_event *probe_event,
				char filter[MAX_FILTER])
{
	snprintf(filter, MAX_FILTER,
		 probe_event->short_copies ? "sp >= %" PRIu64 " && sp <= %" PRIu64 :
					     "sp < %" PRIu64 " || sp > %" PRIu64,
		 uprobe->stack_top - SHORT_COPY, uprobe->stack_top);
	return filter;
}

static int subscribe(struct uprobe *uprobe, struct probe_event *probe_event,
		     struct evlist_event_options options, struct error *error)
{
	char filter[MAX_FILTER];

	options.cookie = probe_event;
	if (probe_event->short_copies)
		options.user_stack_bytes = SHORT_COPY;
	if (uprobe->stack_top)
		options.filter = write_filter(uprobe, probe_event, filter);
	return evlist_subscribe(uprobe->evlist, &options, &probe_event->opened, error);
}

int copies_subscribe(struct uprobe *uprobe, struct probe_event *probe_event,
		     const struct evlist_event_options *options, struct error *error)
{
	struct probe_event *twin;
	int err;

	if (!uprobe->stack_top && !uprobe->options.command)
		find_top(uprobe);
	if (options->user_stack_bytes <= SHORT_COPY || uprobe->stack_top == NO_TOP)
		return evlist_subscribe(uprobe->evlist, options, NULL, error);
	twin = malloc(sizeof(*twin));
	if (!twin)
		return -ENOMEM;
	*twin = *probe_event;
	twin->short_copies = true;
	probe_event->next = twin;
	err = subscribe(uprobe, probe_event, *options, error);
	return err ?: subscribe(uprobe, twin, *options, error);
}

int copies_follow_launch(struct uprobe *uprobe)
{
	char filter[MAX_FILTER];
	int err = 0;

	/* Only an allocation shows that the exec is over. */
	if (uprobe->stack_top || !uprobe->stacks_taken)
		return 0;
	find_top(uprobe);
	for (struct probe_event *each = uprobe->probe_events; each && !err; each = each->next) {
		if (each->opened)
			err = evlist_filter(uprobe->evlist, each->opened,
					    write_filter(uprobe, each, filter));
	}
	return err;
}

bool copies_suffice(const struct uprobe *uprobe, const struct probe_event *probe_event,
		    uint64_t stack_pointer)
{
	return !probe_event->short_copies || uprobe->stack_top - stack_pointer <= SHORT_COPY;
}
