/* SPDX-License-Identifier: GPL-2.0 */
/* Gives monitors that trace kernel events their source, and the options for targets and rings. */
#pragma once

#include "run.h"
#include "sources/events/event_source.h"

extern const struct option_group perf_source_group;

/* Adds rules to a set that is open. */
typedef int add_rules_fn(struct run *run, struct rule_set *rules,
			 struct event_source_options *options, struct error *error);

/* Sets run->source to one for these rules, on the user's target. `add` may change the options. */
int perf_source_open(struct run *run, add_rules_fn *add, struct error *error);
/* Does the same with one sample in about `interval` bytes. If that is 0, every event is traced. */
int perf_source_open_sampled(struct run *run, add_rules_fn *add, uint64_t interval,
			     struct error *error);
