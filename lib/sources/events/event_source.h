/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The source that traces by rules: tracepoints and probes in, events out.
 *
 * The target narrows the allocations and never the frees, which are watched on every CPU: a
 * worker or an interrupt may free what the target allocated. With uprobes among the rules, the
 * objects are a process's own, and so are the frees.
 */
#pragma once

#include "option.h"
#include "rules.h"
#include "sample_feed.h"
#include "source.h"

struct event_source_options {
	struct stack_table *stacks;
	const struct option_list *debug_dirs;
	const struct log *notes, *warnings;
	struct sample_feed *feed; /* NULL if the rules' own events are traced */
	size_t ring_pages; /* 0 to choose */
	unsigned int watermark; /* a percentage */
	bool launches; /* the target is the launched command, which otherwise only ends the run */
	bool adaptive;
	bool alloc_payloads, free_payloads;
	bool rss, caches, processes;
	uint32_t traits; /* the origin's traits, besides those that the rules give it */
	bool scans; /* a scan follows, which tells for itself what has been freed since */
	bool has_settle;
	uint64_t settle; /* the value of --settle: how long to watch frees after the run */
	bool (*is_interrupted)(void); /* with has_settle: the user will not wait that long */
};

/*
 * Takes over the rule set, which is from malloc(), the target and the feed, even if it fails. The
 * origin gets the traits and spaces that the rules give it; the monitor fills in the rest.
 */
int event_source_open(struct source **result, struct rule_set *rules, struct target *target,
		      const struct event_source_options *options);
