/* What the tracer does besides, when its rules include uprobes: each process has its own space. */
#pragma once

#include "perf/evlist.h"
#include "perf/tasks.h"
#include "rules.h"

struct tracer_user;

/* NULL if memory runs out. */
struct tracer_user *tracer_user_new(struct stack_table *stacks, const struct notes *warnings);
/* It must go before the probes and the binaries do. */
void tracer_user_free(struct tracer_user *user);

/* Fits a subscription to user space. It must be called for each, before the stream starts. */
int tracer_user_subscribe(struct tracer_user *user, const struct rule *rule,
			  struct subscription_options *options);
int tracer_user_start(struct tracer_user *user, const struct target *target, struct error *error);
/* `ended` is from tasks_take(). */
int tracer_user_follow(struct tracer_user *user, const struct task_record *task, uint32_t ended,
		       const struct sink *sink);

/* The probed function by its name, then its callers. NULL if memory runs out. */
const struct stack *tracer_user_stack(struct tracer_user *user, const struct rule *rule,
				      const struct sample *sample, struct mappings *mappings);
