// SPDX-License-Identifier: GPL-2.0
/*
 * Ends a watch on the kernel, which defers many frees to RCU, to workers and to timers. By default
 * the watch goes on until those stop coming; --settle gives it a fixed length.
 */
#include <sys/epoll.h>

#include "event_source_internal.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define STEP (25 * MILLISECOND)
#define MIN_QUIET (250 * MILLISECOND)
#define MAX_QUIET SECOND
#define DEFAULT_LIMIT SECOND
/*
 * A process's exit defers fewer frees than this. More of them mean a teardown, whose stages may be
 * far apart.
 */
#define MANY_FREES 256

struct watch {
	uint64_t start, now;
	uint64_t freed; /* the matcher's count */
	uint64_t last_free; /* when that last rose */
	uint64_t freed_before; /* the count when the watch began */
};

/* Frees that come late come in bursts, with pauses about as long as they have taken so far. */
static uint64_t quiet_needed(const struct watch *watch)
{
	return MIN(MAX(2 * (watch->last_free - watch->start), MIN_QUIET), MAX_QUIET);
}

static bool is_quiet(const struct watch *watch)
{
	return watch->now - watch->last_free >= quiet_needed(watch);
}

static bool is_over(const struct event_source *src, const struct watch *watch)
{
	const struct event_source_options *options = &src->options;
	uint64_t elapsed = watch->now - watch->start;

	if (options->has_settle && elapsed >= options->settle)
		return true;
	if (options->has_settle && !options->is_interrupted())
		return false;
	if (elapsed >= DEFAULT_LIMIT)
		return true;
	/* Between two samples, many frees may come unseen. */
	return !options->feed && is_quiet(watch) && watch->freed - watch->freed_before < MANY_FREES;
}

/*
 * A target that is still running frees its objects in the usual course of things. Only once it has
 * ended does a recent free make the rest of its stack uncertain.
 */
static int tell_of_late_frees(const struct event_source *src, const struct watch *watch,
			      const struct sink *sink)
{
	struct event deferred = { .time = watch->now,
				  .kind = EVENT_UNCERTAIN,
				  .uncertain.reason = UNCERTAINTY_DEFERRED,
				  .uncertain.since =
					  MAX(watch->start, watch->now - quiet_needed(watch)) };
	bool ended = target_is_gone(&src->target);

	if (watch->freed == watch->freed_before || is_quiet(watch))
		return 0;
	log_printf(ended ? src->options.warnings : src->options.notes,
		   "frees were still coming when the watch ended, %s after the run\n"
		   "  some of what is reported may yet be freed; to wait longer, use --settle %s",
		   units_time(watch->now - watch->start).text,
		   src->options.has_settle ? "with more time" : "10s");
	return ended ? sink_take(sink, &deferred) : 0;
}

int deferred_frees_await(struct event_source *src, const struct sink *sink)
{
	struct watch watch = { 0 };
	int err = event_source_read(src, true, sink);
	struct counts counts = src->live->stats(src->live).counts;

	watch.freed = watch.freed_before = counts.freed;
	watch.start = watch.now = watch.last_free = clock_now();
	if (!err)
		err = sink_take(
			sink, &(struct event){ .time = watch.now, .kind = EVENT_ALLOCATIONS_END });
	while (!err && counts.live && !is_over(src, &watch)) {
		struct epoll_event ignored;

		epoll_wait(src->source.fd, &ignored, 1, STEP / MILLISECOND);
		/*
		 * The time is taken first, so that time spent waiting for a CPU never passes for
		 * quiet.
		 */
		watch.now = clock_now();
		err = event_source_read(src, false, sink);
		counts = src->live->stats(src->live).counts;
		if (counts.freed != watch.freed)
			watch.last_free = watch.now;
		watch.freed = counts.freed;
	}
	if (err || !counts.live || src->options.scans)
		return err;
	return tell_of_late_frees(src, &watch, sink);
}
