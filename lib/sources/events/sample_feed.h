/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A feed stands in for the tracepoints of an event source's rules. It writes a sample of their
 * allocations, and the frees of just those, to the source's rings.
 */
#pragma once

#include "perf/evlist.h"
#include "rules.h"

struct sample_feed;

/* All of this lives until the feed is closed. */
struct sample_feed_start {
	struct evlist *evlist; /* it is open, and has not started */
	const struct target *target;
	bool at_exec; /* the target counts from its exec on */
	const struct kallsyms *kallsyms;
};

struct sample_feed_ops {
	/* Subscribes its allocations at the normal priority, and its frees above that. */
	int (*start)(struct sample_feed *feed, const struct sample_feed_start *start,
		     struct error *error);
	/* Makes one of its samples that of a rule's tracepoint. Returns the rule, or NULL. */
	const struct rule *(*convert)(struct sample_feed *feed, struct sample *sample);
	/* Tells what has not reached the rings since the last call. */
	int (*count_losses)(struct sample_feed *feed, struct evlist_loss *loss);
	/* Its events are about to be switched off, and what they then miss is no loss. */
	void (*stop)(struct sample_feed *feed);
	void (*close)(struct sample_feed *feed);
};

struct sample_feed {
	const struct sample_feed_ops *ops;
	uint64_t interval; /* the mean number of bytes between two samples */
	size_t ring_bytes; /* the size of ring that it needs */
};
