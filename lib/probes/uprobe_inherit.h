/*
 * Keeps breakpoints in the processes that the target starts.
 *
 * The kernel leaves a uprobe in a process only while some event was made for one of its threads.
 * But to switch tasks quickly it swaps inherited events between relatives, so one's exit can take
 * another's events along, and its breakpoints with them. From Linux 6.12 an inherited event can
 * forbid the swap. Before that, each new process needs an event of our own that stays put, and
 * until we have heard of the process it has none.
 */
#pragma once

#include "event.h"
#include "perf/perf_record.h"
#include "perf/target.h"

struct uprobe_inherit;

/* NULL if memory runs out. */
struct uprobe_inherit *uprobe_inherit_new(const struct log *warnings);
void uprobe_inherit_free(struct uprobe_inherit *inherit);

/* Before the stream starts. */
int uprobe_inherit_add_target(struct uprobe_inherit *inherit, const struct target *target,
			      struct error *error);
int uprobe_inherit_add_tracepoint(struct uprobe_inherit *inherit, uint64_t tracepoint);

/* `ended` is from tasks_take(). Where breakpoints may have been missing, the sink gets a gap. */
int uprobe_inherit_follow(struct uprobe_inherit *inherit, const struct task_record *task,
			  uint32_t ended, const struct sink *sink);
