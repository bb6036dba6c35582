/*
 * --stacks adaptive: a hot call site whose objects all die young stops paying for stacks, and
 * gets them back once it has survivors.
 *
 * Each allocation event is subscribed twice. One subscription has no stacks, and never changes,
 * so the counts stay exact. The other has stacks, and a filter that leaves the quiet sites out.
 */
#pragma once

#include "live_view.h"
#include "perf/evlist.h"

struct adaptive;

struct adaptive *adaptive_new(struct evlist *evlist);
void adaptive_free(struct adaptive *adaptive);

/* Subscribes to an event that has a call_site field. Its filter and CPUs are borrowed. */
int adaptive_subscribe(struct adaptive *adaptive, const struct evlist_event_options *options,
		       struct error *error);

/* Call this after each drain. It looks at the sites a few times a second. */
int adaptive_update(struct adaptive *adaptive, const struct live_view *live, struct error *error);
