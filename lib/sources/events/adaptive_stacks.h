/* SPDX-License-Identifier: GPL-2.0 */
/*
 * --stacks adaptive: a hot call site whose objects die young stops paying for stacks.
 *
 * It gets them back once it gains survivors fast. But the hottest sites, such as that of every
 * struct file, serve the whole system, and always gain a few. Those get stacks for a share of the
 * time, which is enough to show where a slow leak comes from.
 *
 * Each allocation event is subscribed twice: bare for the quiet sites, and with stacks for the
 * rest. A new subscription could miss a task's newest children, so where tasks are followed the
 * bare one takes every site, and never changes. Either way the counts stay exact.
 */
#pragma once

#include "live_view.h"
#include "perf/evlist.h"

struct adaptive;

struct adaptive *adaptive_new(struct evlist *evlist, bool follows_tasks);
void adaptive_free(struct adaptive *adaptive);

/* Subscribes to an event that has a call_site field. Its filter and CPUs are borrowed. */
int adaptive_subscribe(struct adaptive *adaptive, const struct evlist_event_options *options,
		       struct error *error);

/* Call this after each drain. It looks at the sites a few times a second. */
int adaptive_update(struct adaptive *adaptive, const struct live_view *live, struct error *error);
