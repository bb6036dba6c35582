/* SPDX-License-Identifier: GPL-2.0 */
/* A read-only view of the live objects, for sources and scans. Only the tracing thread uses it. */
#pragma once

#include "profile.h"

#define LIVE_LOOKAHEAD 16 /* events */

struct live_stats {
	struct counts counts;
	/* This includes uncertain objects, and those that ended processes have left. */
	struct tally live[SPACE_KINDS];
	struct tally ended[SPACE_KINDS]; /* what ended processes have left */
	/* What the heaps of running processes have gained, net of freed older blocks. */
	struct tally heap_gain;
	uint64_t object_memory;
	uint64_t early_frees, early_free_memory;
};

struct site_stats {
	const struct frame *site;
	uint64_t allocations; /* since tracing began */
	uint64_t live;
	uint64_t survivors; /* live objects that were live at the previous visit too */
};

/* A visitor delivers no event. It returns 0 to go on; anything else is the result of the walk. */
typedef int site_visitor(void *context, const struct site_stats *site);
typedef int object_visitor(void *context, const struct object *object);

struct live_view {
	struct live_stats (*stats)(const struct live_view *view);
	int (*visit_sites)(const struct live_view *view, site_visitor *visit, void *context);
	/* Visits the objects in the order of their addresses. */
	int (*visit_space)(const struct live_view *view, uint32_t space, object_visitor *visit,
			   void *context);
	/* Finds the object that contains an address, if there is one. */
	bool (*find)(const struct live_view *view, uint32_t space, uint64_t address,
		     struct object *object);
	/*
	 * Has the processor fetch what an event at this address will need, about LIVE_LOOKAHEAD
	 * events from now. It returns false while there are too few objects for that to help.
	 */
	bool (*prefetch)(const struct live_view *view, uint32_t space, uint64_t address);
	/*
	 * The first walk or search may take most of a second, in which no ring is drained. This
	 * does some milliseconds of that work ahead. Start `progress` at 0. It returns false once
	 * no work is left.
	 */
	bool (*prepare_walk)(const struct live_view *view, size_t *progress);
	void *objects;
};
