/* SPDX-License-Identifier: GPL-2.0 */
/* The internals of the event source, for event_source.c, translate.c and deferred_frees.c. */
#pragma once

#include "adaptive_stacks.h"
#include "callchains.h"
#include "event_print.h"
#include "event_source.h"
#include "event_source_user.h"
#include "pending_calls.h"
#include "perf/tasks.h"

struct event_source {
	struct source source;
	struct event_source_options options;
	struct rule_set *rules;
	const struct live_view *live; /* or NULL */
	struct target target;
	struct evlist *evlist;
	struct adaptive *adaptive; /* or NULL */
	struct unwinder *unwinder; /* NULL unless there are uprobes */

	struct dsos *dsos;
	struct tasks *tasks;
	struct callchains callchains;
	struct pending_calls calls;
	struct event_printer printer;
	struct expr_lookups lookups;

	const struct sink *sink; /* the sink of the drain under way */
	uint32_t own_pid;
	uint64_t largest_slab; /* a larger kmalloc comes from the page allocator */
	bool guesses_caches; /* kmem_cache_alloc has no name on this kernel */
	bool faults_count_as_missed; /* on this kernel, kprobes must not walk user stacks */
	bool watches_foreign_puts; /* references are counted, and not in the whole system */
	struct hashmap takers; /* the tasks that have been seen to take a reference */
	uint64_t foreign_puts; /* references that others have dropped */
	uint64_t next_check; /* when to check next whether the target has ended */
};

/* Delivers what is in the rings; `flush` is as for evlist_drain(). */
int event_source_read(struct event_source *src, bool flush, const struct sink *sink);
/* Goes on reading after the allocations have been stopped, for the frees that are deferred. */
int deferred_frees_await(struct event_source *src, const struct sink *sink);

/* Returns the handler that turns samples into events for src->sink. */
struct evlist_handler translate_handler(struct event_source *src);
struct expr_lookups translate_lookups(struct event_source *src);
