/* What the halves of the tracer share: its life (event_source.c) and its events (translate.c). */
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

	const struct sink *sink; /* of the drain under way */
	uint32_t own_pid;
	uint64_t largest_slab; /* a larger kmalloc comes from the page allocator */
	uint64_t next_look; /* at the target */
};

/* The handler that turns the stream into events for tracer->sink. */
struct evlist_handler translate_handler(struct event_source *src);
struct expr_lookups translate_lookups(struct event_source *src);
