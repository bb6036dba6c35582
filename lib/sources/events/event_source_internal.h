/* What the halves of the tracer share: its life (tracer.c) and its events (translate.c). */
#pragma once

#include "adaptive_stacks.h"
#include "callchains.h"
#include "event_print.h"
#include "event_source.h"
#include "event_source_user.h"
#include "pending_calls.h"
#include "perf/tasks.h"

struct tracer {
	struct source source;
	struct tracer_options options;
	struct rulebook *book;
	struct target target;
	struct stream *stream;
	struct adaptive *adaptive; /* or NULL */
	struct tracer_user *user; /* NULL unless there are uprobes */

	struct binaries *binaries;
	struct tasks *tasks;
	struct callchains callchains;
	struct entries entries;
	struct printer printer;
	struct expr_lookups lookups;

	const struct sink *sink; /* of the drain under way */
	uint32_t own_pid;
	uint64_t largest_slab; /* a larger kmalloc comes from the page allocator */
	uint64_t next_look; /* at the target */
};

/* The handler that turns the stream into events for tracer->sink. */
struct stream_handler translate_handler(struct tracer *tracer);
struct expr_lookups translate_lookups(struct tracer *tracer);
