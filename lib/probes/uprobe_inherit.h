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

struct anchors;

/* NULL if memory runs out. */
struct anchors *anchors_new(const struct notes *warnings);
void anchors_free(struct anchors *anchors);

/* Before the stream starts. */
int anchors_add_target(struct anchors *anchors, const struct target *target, struct error *error);
int anchors_add_tracepoint(struct anchors *anchors, uint64_t tracepoint);

/* `ended` is from tasks_take(). Where breakpoints may have been missing, the sink gets a gap. */
int anchors_follow(struct anchors *anchors, const struct task_record *task, uint32_t ended,
		   const struct sink *sink);
