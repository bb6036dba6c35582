/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The matcher pairs allocations with frees, and keeps running totals for each stack.
 *
 * It is a pure state machine, with no clock, no I/O and no symbols: the same events always give
 * the same profile. Documentation/design.md has its rules.
 */
#pragma once

#include "event.h"
#include "live_view.h"

struct hashmap;
struct matcher;

struct matcher_options {
	struct stack_table *stacks;
	struct origin origin;
	uint64_t max_memory; /* for objects, totals and the stack table together; 0: no limit */
	bool keep_payloads;
	/*
	 * matcher_fold_ended() is to work. No request may then ask for objects, processes or a
	 * `min_age`, and matcher_forget() may not be called.
	 */
	bool folds_ended;
	bool counts_churn; /* a profile_request may ask for `churn` */
	/* The one moment, besides the present, that matcher_profile_at() can look back to. */
	enum moment moment;
	uint64_t moment_time; /* MOMENT_TIME: how long after origin.started */
};

struct matcher *matcher_new(const struct matcher_options *options);
void matcher_free(struct matcher *matcher);

int matcher_take(struct matcher *matcher, const struct event *event);
struct sink matcher_sink(struct matcher *matcher);

/* Forgets every object, as --on-loss reclaim does after its early report. */
void matcher_forget(struct matcher *matcher);

/*
 * Keeps only sums of what the processes that ended before this time have left. No event may name
 * those objects later, and the live view no longer has them. Profiles stay the same.
 */
int matcher_fold_ended(struct matcher *matcher, uint64_t before);

/* Tells whether enough new stacks have come for a sweep to be worth its time. */
bool matcher_wants_sweep(const struct matcher *matcher);
/*
 * Frees rare heap stacks that hold nothing, but for those that are keys of `in_use`. No earlier
 * profile may be read afterwards.
 */
int matcher_sweep_stacks(struct matcher *matcher, const struct hashmap *in_use);

struct live_stats matcher_stats(struct matcher *matcher);
struct live_view matcher_view(struct matcher *matcher);

/*
 * Returns what is live at event time `now`, or at the last event if that is later. It consumes
 * nothing. Unless the request or a scan calls for a walk, its cost depends on the number of stacks,
 * and not of objects. The caller owns the result, and calls profile_finish(). It is NULL if memory
 * runs out.
 */
struct profile *matcher_profile(struct matcher *matcher, const struct profile_request *request,
				uint64_t now);
/*
 * Does the same at the options' moment. A past moment has only totals, with no objects or verdicts.
 */
struct profile *matcher_profile_at(struct matcher *matcher, const struct profile_request *request,
				   uint64_t now);
