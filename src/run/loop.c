// SPDX-License-Identifier: GPL-2.0
/* The one run loop sleeps on the source, the signals and the nearest deadline. */
#include <poll.h>

#include "cli/console.h"
#include "proc/proc.h"
#include "run.h"
#include "run_log.h"
#include "util/base.h"
#include "util/clock.h"

#define TICK (500 * MILLISECOND)
#define WATCHDOG_PERIOD (1500 * MILLISECOND)
/* A program may tidy its terminal before it obeys a Ctrl-Z. */
#define SUSPEND_TIME (2 * SECOND)

int run_take(void *context, const struct event *event)
{
	struct run *run = context;
	struct inspector *inspector = run->inspector;

	if (inspector && inspector->ops->take && inspector->ops->take(inspector, event))
		return -ENOMEM;
	if (event->kind == EVENT_PROCESS)
		target_ends_rename(run, (pid_t)event->pid);
	return run->monitor->consumer->take(run, event);
}

int run_catch_up(struct run *run, bool inspect)
{
	if (run->stopped)
		return 0;
	if (!pump_drain(&run->pump, DRAIN_ALL) && inspect && run->inspector)
		run->inspector->ops->inspect(run->inspector, false);
	return run->pump.failure;
}

void run_report_loss(const struct run *run, const struct event *gap)
{
	console_loss(run->monitor->name, gap->gap.allocations + gap->gap.frees, gap->cpu);
}

/* Returns the requests of any signals that came. */
static unsigned int await_work(const struct run *run, uint64_t end)
{
	struct pollfd fds[] = { { run->signals.fd, POLLIN }, { run->source->fd, POLLIN } };
	uint64_t now = clock_now();
	uint64_t deadline = MIN(MIN(end, run->next_tick), now + run->source->period);
	struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);

	ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
	return fds[0].revents ? signals_read(&run->signals) : 0;
}

/* Gives the consumer the latest warnings, and then the signals that it may serve. */
static int deliver_and_signal(struct run *run, unsigned int requests)
{
	const struct consumer *consumer = run->monitor->consumer;
	int err = run_log_deliver(run);

	if (!err && consumer->signal && requests & SIGNAL_USR1)
		err = consumer->signal(run, SIGUSR1);
	if (!err && consumer->signal && requests & SIGNAL_USR2)
		err = consumer->signal(run, SIGUSR2);
	return err;
}

/* A command that the same Ctrl-C has ended, even one that we have yet to read, has not failed. */
static void follow_workload(struct workload *workload, bool interrupted)
{
	if (workload->exited)
		return;
	workload_poll(workload);
	if (workload->exited && (interrupted || signals_ask_to_end()))
		workload->status = 0;
}

static int turn(struct run *run, unsigned int requests)
{
	struct inspector *inspector = run->inspector;
	uint64_t now;
	int err;

	if (!pump_drain(&run->pump, DRAIN_READY) && inspector && inspector->ops->poll)
		inspector->ops->poll(inspector);
	err = run->pump.failure ?: deliver_and_signal(run, requests);
	now = clock_now();
	run->next_tick = now + MAX(TICK, run->source->period);
	return err ?: run->monitor->consumer->tick(run, now);
}

void run_feed_watchdog(struct run *run)
{
	if (run->command_waits)
		watchdog_arm(&run->watchdog, WATCHDOG_PERIOD);
}

bool run_suspend_with_command(struct run *run)
{
	if (!workload_is_stopped(&run->workload))
		return false;
	watchdog_disarm(&run->watchdog);
	return signals_suspend(workload_is_stopped, &run->workload);
}

/* A Ctrl-Z stops us only together with the command, which then waits for nothing. */
static void follow_suspension(struct run *run, unsigned int requests)
{
	uint64_t now = clock_now();

	if (requests & SIGNAL_SUSPEND)
		run->suspend_deadline = now + SUSPEND_TIME;
	if (now < run->suspend_deadline && run_suspend_with_command(run))
		run->suspend_deadline = 0;
}

static void guard_target(struct run *run, unsigned int requests)
{
	follow_suspension(run, requests);
	run_feed_watchdog(run);
	if (memory_guard_check(&run->memory_guard, clock_now(), run->warnings))
		run->source->finished = true;
}

static int stop(struct run *run)
{
	const struct source_ops *ops = run->source->ops;
	struct pump *pump = &run->pump;
	int err;

	if (run->inspector && run->inspector->ops->before_end)
		run->inspector->ops->before_end(run->inspector);
	err = ops->stop_allocations ? ops->stop_allocations(run->source, &pump->sink) : 0;
	if (err)
		return err;
	if (run->inspector)
		run->inspector->ops->inspect(run->inspector, true);
	return pump->failure ?: ops->stop(run->source, &pump->sink, pump->error);
}

static bool has_ended(const struct run *run)
{
	const struct source_ops *ops = run->source->ops;

	return run->workload.exited &&
	       !(ops->awaits_descendants && ops->awaits_descendants(run->source));
}

int run_loop(struct run *run)
{
	uint64_t end = run->options->duration ? clock_now() + run->options->duration : UINT64_MAX;
	unsigned int requests = 0;
	int err = 0;

	while (!err && !run->over) {
		bool is_zombie;

		requests = await_work(run, end);
		/* The source gets a last look at the command before that is reaped. */
		is_zombie = workload_awaits_reaping(&run->workload);
		err = turn(run, requests);
		if (is_zombie)
			follow_workload(&run->workload, requests & SIGNAL_END);
		if (!err)
			err = target_ends_poll(run, clock_now());
		guard_target(run, requests);
		run->over |= requests & SIGNAL_END || has_ended(run) || clock_now() >= end ||
			     run_has_enough_events(run) || run->source->finished;
	}
	err = err ?: stop(run);
	run->stopped = true;
	watchdog_disarm(&run->watchdog);
	follow_workload(&run->workload, requests & SIGNAL_END);
	if (!err)
		err = target_ends_poll(run, clock_now());
	console_status("");
	/* Warnings and signals may have come during the last turn, or during the stop. */
	return err ?: deliver_and_signal(run, signals_read(&run->signals));
}
