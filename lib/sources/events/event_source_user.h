/* SPDX-License-Identifier: GPL-2.0 */
/* The part of the event source for rules with uprobes: each process has its own space. */
#pragma once

#include "code/sample_unwind.h"
#include "event.h"
#include "perf/evlist.h"
#include "perf/tasks.h"
#include "rules.h"

/* Adapts an event's options to user space. */
void event_source_user_adapt(const struct rule *rule, struct evlist_event_options *options);
/* Delivers the end of an address space. `ended` is from tasks_take(). */
int event_source_user_end(const struct task_record *task, uint32_t ended, const struct sink *sink);

/*
 * Returns a stack with the probed function's name, and then its callers; or NULL if memory runs
 * out.
 */
const struct stack *event_source_user_stack(struct unwinder *unwinder, struct stack_table *stacks,
					    const struct rule *rule, const struct sample *sample,
					    struct mappings *mappings);
