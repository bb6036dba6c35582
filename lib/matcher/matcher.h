/*
 * The matcher pairs allocations with frees, and keeps running totals for each stack.
 *
 * It is a pure state machine, with no clock, no I/O and no symbols: the same events always give
 * the same profile. Documentation/design.md has its rules.
 */
#pragma once

#include "event.h"
#include "profile.h"

struct matcher;

struct matcher_options {
	struct stack_table *stacks;
	struct origin origin;
	uint64_t max_memory; /* for objects, totals and the stack table together; 0: no limit */
	bool keep_payloads;
	/* The one moment, besides the present, that matcher_profile_at() can look back to. */
	enum moment moment;
	uint64_t moment_time; /* MOMENT_TIME: how long after origin.started */
};

struct matcher_stats {
	struct counts counts;
	struct tally live[SPACE_KINDS]; /* uncertain and left-behind objects included */
	uint64_t object_memory;
	uint64_t early_frees, early_free_memory;
};

struct site_stats {
	const struct frame *site;
	uint64_t allocations; /* since tracing began */
	uint64_t live;
	uint64_t survivors; /* those of them that were live at the previous visit too */
};

struct matcher *matcher_new(const struct matcher_options *options);
void matcher_free(struct matcher *matcher);

int matcher_take(struct matcher *matcher, const struct event *event);
struct sink matcher_sink(struct matcher *matcher);

/* Forgets every object, as --on-loss reclaim does after its early report. */
void matcher_forget(struct matcher *matcher);

void matcher_stats(struct matcher *matcher, struct matcher_stats *stats);

/* A visitor returns 0 to go on; anything else ends the walk, and is its result. */
int matcher_visit_sites(struct matcher *matcher,
			int (*visit)(void *context, const struct site_stats *site), void *context);
/* Visits the objects of one space in order of address. The visitor must not feed the matcher. */
int matcher_visit_space(struct matcher *matcher, uint32_t space,
			int (*visit)(void *context, const struct object *object), void *context);

/*
 * What is live at event time `now`, or at the last event if that is later. It consumes nothing.
 * Unless the request or a scan calls for a walk, it takes time by stacks, not by objects. The
 * caller owns the result, and calls profile_finish(). NULL if memory runs out.
 */
struct profile *matcher_profile(struct matcher *matcher, const struct profile_request *request,
				uint64_t now);
/* The same at the options' moment. Of a past one only totals remain: no objects, no verdicts. */
struct profile *matcher_profile_at(struct matcher *matcher, const struct profile_request *request,
				   uint64_t now);
