/*
 * The one run loop. It sleeps on the source, the signals and the nearest deadline, and every
 * event passes through it on the way to the matcher. It leaves all slow work to the worker.
 */
#include <inttypes.h>
#include <poll.h>

#include "cli/console.h"
#include "matcher/matcher.h"
#include "periodic.h"
#include "recorder.h"
#include "run.h"
#include "status.h"
#include "util/base.h"
#include "util/clock.h"

#define TICK (500 * MILLISECOND)

struct loop {
	struct run *run;
	struct source *source;
	struct sink sink;
	struct progress progress;
	uint64_t end, next_tick;
	bool over, interrupted, told_of_cap;
};

static bool has_enough_events(const struct run *run)
{
	return run->options->max_events && run->events >= run->options->max_events;
}

static int take_gap(struct run *run, const struct event *gap)
{
	console_line("%s: lost %" PRIu64 " events on CPU #%u", run->monitor->name,
		     gap->gap.allocations + gap->gap.frees, gap->cpu);
	if (!run->plan.reclaim_on_loss)
		return 0;
	if (gap->time > run->skip_until && progress_report_early(run, gap->time))
		return -ENOMEM;
	matcher_forget(run->matcher);
	run->skip_until = MAX(run->skip_until, gap->gap.until);
	return 0;
}

static int take(void *context, const struct event *event)
{
	struct run *run = context;

	/* Past -N the frees still count, or they would leave false leaks. */
	if (event->kind == EVENT_ALLOC && has_enough_events(run))
		return 0;
	/* A replay does not reclaim, so it needs the frees that we skip inside a gap. */
	if (run->recorder && recorder_take(run->recorder, event))
		return -ENOMEM;
	if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE) {
		if (event->time <= run->skip_until)
			return 0;
		if (run->event_log && !has_enough_events(run))
			progress_print_event(run, event);
		run->events++;
	} else if (event->kind == EVENT_GAP && take_gap(run, event)) {
		return -ENOMEM;
	}
	return matcher_take(run->matcher, event);
}

static void tell_of_cap(struct loop *loop)
{
	struct matcher_stats stats;

	matcher_stats(loop->run->matcher, &stats);
	if (loop->told_of_cap || !stats.counts.evicted || loop->run->skip_until)
		return;
	loop->told_of_cap = true;
	log_printf(
		&console_log,
		"the memory cap is reached: the oldest objects are now folded into their stacks' totals\n"
		"  those are reported as uncertain; raise --max-memory to keep matching them");
}

static void tick(struct loop *loop, uint64_t now)
{
	loop->next_tick = now + TICK;
	tell_of_cap(loop);
	if (!loop->run->options->quiet)
		progress_show_status(loop->run, &loop->progress, now);
}

/* Returns the requests of any signals that came. */
static unsigned int await_work(const struct loop *loop)
{
	struct pollfd fds[] = {
		{ .fd = loop->run->signals.fd, .events = POLLIN },
		{ .fd = loop->source->fd, .events = POLLIN },
	};
	uint64_t now = clock_now();
	uint64_t timers =
		MIN(MIN(loop->end, loop->next_tick), periodic_deadline(loop->run->periodic, now));
	uint64_t deadline = MIN(timers, now + loop->source->period);
	struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);

	ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
	return fds[0].revents ? signals_read(&loop->run->signals) : 0;
}

static enum drain choose_drain(struct run *run, unsigned int requests)
{
	enum drain how;

	if (requests & SIGNAL_SNAPSHOT)
		periodic_ask_for_snapshot(run->periodic);
	how = periodic_plan(run->periodic, clock_now());
	return how == DRAIN_READY && requests & SIGNAL_STATISTICS ? DRAIN_SETTLED : how;
}

/* A command that the same Ctrl-C has ended, even one that we have yet to read, has not failed. */
static void follow_workload(const struct loop *loop)
{
	struct workload *workload = &loop->run->workload;

	if (workload->exited)
		return;
	workload_poll(workload);
	if (workload->exited && (loop->interrupted || signals_ask_to_end()))
		workload->status = 0;
}

static int turn(struct loop *loop, struct error *error)
{
	unsigned int requests = await_work(loop);
	struct run *run = loop->run;
	enum drain how = choose_drain(run, requests);
	int err = loop->source->ops->drain(loop->source, how, &loop->sink, error);
	uint64_t now = clock_now();

	if (!err && requests & SIGNAL_STATISTICS)
		err = progress_print_statistics(run);
	if (!err)
		err = periodic_act(run->periodic);
	if (now >= loop->next_tick)
		tick(loop, now);
	loop->interrupted = requests & SIGNAL_END;
	follow_workload(loop);
	loop->over = loop->interrupted || now >= loop->end || has_enough_events(run) ||
		     run->workload.exited || loop->source->finished;
	return err;
}

/* These came during the last turn, or while the source was stopping. */
static int serve_last_requests(struct run *run)
{
	unsigned int requests = signals_read(&run->signals);

	if (requests & SIGNAL_SNAPSHOT)
		periodic_ask_for_snapshot(run->periodic);
	return requests & SIGNAL_STATISTICS ? progress_print_statistics(run) : 0;
}

int loop_run(struct run *run, struct error *error)
{
	uint64_t now = clock_now();
	struct loop loop = {
		.run = run,
		.source = run->plan.source,
		.sink = { take, run },
		.progress = { .time = now },
		.end = run->options->duration ? now + run->options->duration : UINT64_MAX,
		.next_tick = now + TICK,
	};
	int err = 0;

	if (run->options->verbosity > 1)
		run->event_log = output_stream(run->output);
	while (!err && !loop.over)
		err = turn(&loop, error);
	if (!err)
		err = loop.source->ops->stop(loop.source, &loop.sink, error);
	follow_workload(&loop);
	if (!err)
		err = serve_last_requests(run);
	tell_of_cap(&loop);
	console_status("");
	return err;
}
