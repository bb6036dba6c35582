// SPDX-License-Identifier: GPL-2.0
/* Feeds the matcher and the recorder, and makes the final report. */
#include "leaks.h"

#include <string.h>

#include "cli/console.h"
#include "memory_account.h"
#include "periodic.h"
#include "recorder.h"
#include "run/run_log.h"
#include "status.h"
#include "util/base.h"
#include "util/clock.h"

#define STATUS_PERIOD (500 * MILLISECOND)

static int open_leaks(struct run *run, struct error *error)
{
	struct leaks *leaks = run->state;
	const struct output_needs *needs;
	int err = output_open(&leaks->output, run->arguments, error);

	if (err)
		return err;
	leaks->run = run;
	needs = output_needs(leaks->output);
	run->needs = (struct run_needs){
		.debug_dirs = *needs->debug_dirs,
		.stacks = needs->stacks,
		.suppressions = needs->suppressions,
		.caches = needs->caches,
		.processes = needs->request.processes || periodic_records(run->arguments),
		.comms = needs->comms || run->options->verbosity,
		.rss = needs->moment == MOMENT_PEAK_RSS || periodic_records(run->arguments),
	};
	/* A command with no slash is looked for in PATH, and is not the file of that name here. */
	if (run->command && strchr(run->command[0], '/'))
		return output_register_path(leaks->output, run->command[0], PATH_READ, error);
	return 0;
}

static int start(struct run *run, struct error *error)
{
	struct leaks *leaks = run->state;
	const struct output_needs *needs = output_needs(leaks->output);
	struct origin *origin = &run->source->origin;
	int err;

	origin->traits |= needs->verdicts ? ORIGIN_VERDICTS : 0;
	err = output_admit(leaks->output, origin, leaks->list_objects, error);
	if (!err && needs->moment == MOMENT_TIME &&
	    (needs->request.objects || needs->request.comm_totals || needs->request.processes ||
	     needs->request.min_age || needs->gates_on_verdicts))
		return error_usage(
			error,
			"a live run keeps only totals for --at TIME, not objects or verdicts\n"
			"  end it then with --duration, or --record it and use \"report --at\"");
	if (!err)
		err = periodic_open(&leaks->periodic, leaks, error);
	if (err)
		return err;
	leaks->matcher = matcher_new(&(struct matcher_options){
		.stacks = run->stacks,
		.origin = *origin,
		.max_memory = run->max_memory,
		.keep_payloads = leaks->list_objects,
		.folds_ended = housekeeping_folds_ended(leaks),
		.counts_churn = needs->request.churn,
		.moment = needs->moment,
		.moment_time = needs->moment_time,
	});
	leaks->live = matcher_view(leaks->matcher);
	leaks->status_time = origin->started;
	run->live = &leaks->live;
	return leaks->matcher ? 0 : -ENOMEM;
}

/* No file is touched until tracing has started, so that a run which cannot start spares them. */
static int started(struct run *run)
{
	struct leaks *leaks = run->state;

	if (run->options->verbosity > 1)
		leaks->event_log = (struct event_log){ run, output_stream(leaks->output) };
	if (run->source->origin.spaces & 1U << SPACE_HEAP &&
	    !(leaks->account = memory_account_new(run)))
		return -ENOMEM;
	return periodic_start(leaks->periodic);
}

/* The matcher makes what is live uncertain, unless the user has asked for the original's way. */
static int take_gap(struct leaks *leaks, const struct event *gap)
{
	if (gap->gap.until == GAP_ENDLESS)
		return 0;
	run_report_loss(leaks->run, gap);
	if (!leaks->reclaim_on_loss)
		return 0;
	if (gap->time > leaks->skip_until && status_report_early(leaks, gap->time))
		return -ENOMEM;
	matcher_forget(leaks->matcher);
	leaks->skip_until = MAX(leaks->skip_until, gap->gap.until);
	return 0;
}

/* Frees are watched in the whole system, so only those of the target's objects count for -N. */
static int take_free(struct leaks *leaks, const struct event *event)
{
	uint64_t freed = matcher_stats(leaks->matcher).counts.freed;
	int err = matcher_take(leaks->matcher, event);

	if (err || matcher_stats(leaks->matcher).counts.freed == freed)
		return err;
	leaks->run->events++;
	return leaks->event_log.out ? event_log_add(&leaks->event_log, event) : 0;
}

static int take(struct run *run, const struct event *event)
{
	struct leaks *leaks = run->state;

	/* Past -N the frees still count, or they would leave false leaks. */
	if (event->kind == EVENT_ALLOC && run_has_enough_events(run))
		return 0;
	/* A replay does not reclaim, so it needs the frees that we skip inside a gap. */
	if (leaks->recorder && recorder_take(leaks->recorder, event) && !run->stopped)
		return -ENOMEM;
	if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE) {
		if (event->time <= leaks->skip_until)
			return 0;
		if (event->kind == EVENT_FREE && run->options->max_events &&
		    !run_has_enough_events(run) &&
		    run->source->origin.traits & ORIGIN_FOREIGN_FREES)
			return take_free(leaks, event);
		if (leaks->event_log.out && !run_has_enough_events(run) &&
		    event_log_add(&leaks->event_log, event))
			return -ENOMEM;
		run->events++;
		if (event->kind == EVENT_ALLOC && space_kind_of(event->space) == SPACE_HEAP)
			leaks->last_block = event->address;
	} else if (event->kind == EVENT_GAP && take_gap(leaks, event)) {
		return -ENOMEM;
	} else if (event->kind == EVENT_PROCESS) {
		if (leaks->account)
			memory_account_add_process(leaks->account, (pid_t)event->pid);
		/* A server may start millions, and the matcher would remember each. */
		if (leaks->has_process && !output_needs(leaks->output)->request.processes)
			return 0;
		leaks->has_process = true;
	} else if (event->kind == EVENT_RESTART) {
		if (leaks->account)
			memory_account_restart(leaks->account);
		leaks->has_process = false;
		run->events = 0;
	}
	return matcher_take(leaks->matcher, event);
}

static int take_signal(struct run *run, int number)
{
	struct leaks *leaks = run->state;
	int err;

	if (number != SIGUSR1) {
		periodic_ask_for_snapshot(leaks->periodic);
		return 0;
	}
	err = run_catch_up(run, false);
	if (!err)
		err = event_log_flush(&leaks->event_log);
	return err ? err : status_print_statistics(leaks);
}

static void tell_of_cap(struct leaks *leaks)
{
	if (leaks->told_of_cap || !matcher_stats(leaks->matcher).counts.evicted ||
	    leaks->skip_until)
		return;
	leaks->told_of_cap = true;
	log_printf(
		leaks->run->warnings,
		"the memory cap is reached: the oldest objects are now folded into their stacks' totals\n"
		"  those are reported as uncertain; raise --max-memory to keep matching them");
}

static int tick(struct run *run, uint64_t now)
{
	struct leaks *leaks = run->state;
	int err;

	if (now >= leaks->status_time + STATUS_PERIOD) {
		tell_of_cap(leaks);
		status_show(leaks, now);
	}
	/* The source may doze, and the status line has a clock. */
	if (run->source->period > STATUS_PERIOD && !run->options->quiet && isatty(STDERR_FILENO))
		run->next_tick = MIN(run->next_tick, now + STATUS_PERIOD);
	if (housekeeping_do(leaks, now))
		return -ENOMEM;
	if (leaks->account && memory_account_update(leaks->account, leaks->last_block, now))
		return -ENOMEM;
	err = event_log_flush(&leaks->event_log);
	return err ? err : periodic_tick(leaks->periodic, now);
}

static int finish(struct run *run, struct error *error)
{
	struct leaks *leaks = run->state;
	uint64_t now = clock_now();
	bool jobs_done =
		!leaks->account || !memory_account_update(leaks->account, leaks->last_block, now);
	struct profile *profile;
	int result;

	jobs_done &= !run_log_deliver(run);
	jobs_done &= !event_log_flush(&leaks->event_log);
	jobs_done &= !periodic_stop(leaks->periodic, now);
	tell_of_cap(leaks);
	if (!jobs_done)
		log_printf(run->warnings, "out of memory for the last snapshot, metrics or events");
	jobs_done &= run_finish_jobs(run);
	profile = matcher_profile_at(leaks->matcher, &output_needs(leaks->output)->request, now);
	result = profile ? output_prepare(leaks->output, profile) : -ENOMEM;
	if (!result)
		result = output_finish(leaks->output, profile, error);
	profile_free(profile);
	if (result == EXIT_LEAKS && run->workload.status)
		log_printf(&console_log, "%s has failed too, with status %d", run->command[0],
			   run->workload.status);
	if (result < 0 || result == EXIT_LEAKS)
		return result;
	if (!jobs_done)
		return EXIT_FAILED;
	return run->workload.status ? run->workload.status : result;
}

static void close_leaks(struct run *run)
{
	struct leaks *leaks = run->state;

	periodic_close(leaks->periodic);
	memory_account_free(leaks->account);
	matcher_free(leaks->matcher);
	output_close(leaks->output);
}

const struct consumer leaks_consumer = {
	.groups = { &periodic_group, &output_show_group, &output_files_group, &output_gate_group },
	.size = sizeof(struct leaks),
	.open = open_leaks,
	.start = start,
	.started = started,
	.take = take,
	.signal = take_signal,
	.tick = tick,
	.finish = finish,
	.close = close_leaks,
};
