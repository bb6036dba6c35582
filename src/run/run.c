// SPDX-License-Identifier: GPL-2.0
/*
 * This is the command behind every monitor. It checks, starts tracing, runs the loop and reports.
 * Whatever can be refused is refused before the target is touched.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/memory_limit.h"
#include "descriptor_limit.h"
#include "elf/needed_libs.h"
#include "run.h"
#include "run_log.h"
#include "util/base.h"
#include "util/clock.h"

#define SPARE_DESCRIPTORS 16

#define FIELD(name) offsetof(struct run_options, name)

static const struct option_spec specs[] = {
	{ "duration", 0, OPTION_TIME, FIELD(duration), "TIME", "stop after this long",
	  .min = MILLISECOND },
	{ "exit-N", 'N', OPTION_NUMBER, FIELD(max_events), "N", "stop after this many events" },
	{ "verbose", 'v', OPTION_REPEATED, FIELD(verbosity),
	  .help = "list each object; twice, print each event" },
	{ "quiet", 'q', OPTION_FLAG, FIELD(quiet), .help = "no status line and no remarks" },
	{ 0 },
};

static const struct option_group run_group = { "The run", specs, sizeof(struct run_options) };

static int before_drain(void *context)
{
	struct inspector *inspector = ((struct run *)context)->inspector;

	return inspector && inspector->ops->before_drain ? inspector->ops->before_drain(inspector) :
							   0;
}

static int submit(void *context, job_fn *job, void *data)
{
	struct run *run = context;

	return worker_submit(run->worker, job, data);
}

bool run_finish_jobs(struct run *run)
{
	bool done = worker_finish(run->worker);

	run->worker = NULL;
	return done;
}

static int open_source(struct run *run, struct error *error)
{
	char host[HOST_NAME_MAX + 1] = "";
	struct origin *origin;
	int err = run->monitor->open(run, error);

	if (err)
		return err;
	origin = &run->source->origin;
	origin->tool = run->monitor->name;
	if (!gethostname(host, sizeof(host) - 1))
		origin->host = stack_table_string(run->stacks, host, strlen(host));
	origin->started = clock_now();
	origin->wall_offset = (int64_t)(clock_read(CLOCK_REALTIME) - origin->started);
	err = run->monitor->consumer->start ? run->monitor->consumer->start(run, error) : 0;
	run->pump = (struct pump){
		run->source, { run_take, run }, before_drain, submit, .error = error
	};
	return err;
}

static int start_inspector(struct run *run)
{
	*run->inspector = (struct inspector){
		.ops = run->inspector->ops,
		.pump = &run->pump,
		.live = run->live,
		.notes = run->notes,
		.warnings = run->warnings,
		.max_memory = run->max_memory,
		.verbose = run->options->verbosity > 0,
		.stacks = run->stacks,
		.debug_dirs = &run->needs.debug_dirs,
		.suppressions = run->needs.suppressions,
		.is_interrupted = signals_ask_to_end,
	};
	return run->inspector->ops->start(run->inspector, run->workload.pid);
}

/* Following the target, naming frames and writing the report all take a few more. */
static int check_spare_descriptors(struct error *error)
{
	int spares[SPARE_DESCRIPTORS], count = 0, err = 0;

	while (count < SPARE_DESCRIPTORS && (spares[count] = dup(STDERR_FILENO)) >= 0)
		count++;
	if (count < SPARE_DESCRIPTORS)
		err = error_system(error, "tracing would leave too few descriptors for the report");
	while (count)
		close(spares[--count]);
	return err;
}

static void close_source(struct run *run)
{
	if (run->inspector)
		run->inspector->ops->close(run->inspector);
	if (run->source)
		run->source->ops->close(run->source);
	run->inspector = NULL;
	run->pump.source = run->source = NULL;
}

/* The consumer has been set up for the first source, so another inherits its origin. */
static int start_source(struct run *run, struct error *error)
{
	struct source *source = run->source;
	struct origin origin = source->origin;
	int err = source->ops->start(source, run->workload.pid, run->live, error);

	if (!err || !run->monitor->open_another)
		return err;
	close_source(run);
	err = run->monitor->open_another(run, err, error);
	if (err)
		return err;
	run->pump.source = source = run->source;
	source->origin = origin;
	return source->ops->start(source, run->workload.pid, run->live, error);
}

static int refuse_launch(const struct run *run, struct error *error)
{
	return error_set(error, -EINTR, "interrupted before %s was launched", run->command[0]);
}

/*
 * A Ctrl-Z may stop the command before its exec, and we must then stop too. Nobody may ever
 * continue it, so a request to end is heeded meanwhile.
 */
static int release_command(struct run *run, struct error *error)
{
	int result;

	run_feed_watchdog(run);
	workload_release(&run->workload);
	while (!(result = workload_await_exec(&run->workload, error))) {
		if (signals_ask_to_end() && workload_is_stopped(&run->workload))
			return refuse_launch(run, error);
		if (signals_are_pending(SIGNAL_SUSPEND))
			run_suspend_with_command(run);
		run_feed_watchdog(run);
	}
	return MIN(result, 0);
}

/* Events may come from here on. Only the first call does anything. */
static int start_consumer(struct run *run)
{
	const struct consumer *consumer = run->monitor->consumer;
	int err;

	if (run->consumer_started)
		return 0;
	run->consumer_started = true;
	err = consumer->started ? consumer->started(run) : 0;
	if (!err && run->inspector && run->inspector->ops->before_launch)
		run->inspector->ops->before_launch(run->inspector);
	return err;
}

/* The consumer touches files as it starts, so that waits for the exec if this is bound to fail. */
static bool needs_events_before_launch(const struct run *run)
{
	char path[PATH_MAX];

	return run->inspector && run->inspector->ops->before_launch &&
	       (!run->command || command_locate(run->command[0], path));
}

/* The command is forked first, so that it inherits neither our limits nor half a thread. */
static int start(struct run *run, struct error *error)
{
	struct source *source = run->source;
	struct workload_launch launch = { run->command, source, &run->signals,
					  run->prepare_command };
	int err = 0;

	if (run->command)
		err = workload_fork(&run->workload, &launch, error);
	/* We hold a descriptor for each event, thread and CPU, and one for each binary. */
	raise_descriptor_limit();
	if (run->command_waits)
		signals_take_suspend(&run->signals);
	if (!err)
		err = target_ends_start(run);
	if (!err)
		err = worker_start(&run->worker, error);
	if (!err)
		err = start_source(run, error);
	if (!err && run->inspector)
		err = start_inspector(run);
	if (!err)
		err = check_spare_descriptors(error);
	if (!err && needs_events_before_launch(run))
		err = start_consumer(run);
	if (err)
		return err;
	/* A Ctrl-C from before the fork has missed the command, which would run on untraced. */
	if (run->command && signals_ask_to_end())
		return refuse_launch(run, error);
	log_printf(run->notes, "tracing started%s",
		   run->command || run->options->duration ? "" : "; Ctrl-C gives the report");
	if (!run->command)
		return 0;
	err = release_command(run, error);
	return !err && source->ops->launched ? source->ops->launched(source, error) : err;
}

/* Hours of evidence are not thrown away for a failure at their end. What it hid is a gap. */
static int salvage(struct run *run, int failure, struct error *error)
{
	struct event gap = { .time = clock_now(), .kind = EVENT_GAP, .gap = { GAP_ENDLESS, 1, 1 } };
	struct error later = { 0 };

	log_printf(run->warnings, "tracing has failed, so all in this report is uncertain");
	run_take(run, &gap);
	if (run->monitor->consumer->finish(run, &later) < 0 && later.text[0])
		log_printf(run->warnings, "%s", later.text);
	error->usage = false;
	return failure;
}

static bool asks_for_explanation(const struct monitor *monitor, const struct arguments *arguments)
{
	return monitor->explain && arguments->operand_count == 1 && !arguments->after_dashes &&
	       !strcmp(arguments->operands[0], "help");
}

static int run_monitor(struct run *run, struct error *error)
{
	const struct consumer *consumer = run->monitor->consumer;
	/* This may wait for the other end of a pipe, so Ctrl-C must still have its usual effect. */
	int result = consumer->open(run, error);

	if (!result)
		result = signals_open(&run->signals, error);
	if (!result && asks_for_explanation(run->monitor, run->arguments))
		return run->monitor->explain(run, stdout, error);
	if (!result)
		result = open_source(run, error);
	if (!result)
		result = start(run, error);
	if (!result)
		result = start_consumer(run);
	if (result)
		return result;
	result = run_loop(run);
	result = result ? salvage(run, result, error) : consumer->finish(run, error);
	if (result >= 0 && run->workload.pid && !run->workload.exited)
		log_printf(run->notes, "%s (pid %d) is no longer traced, and was left to run",
			   run->command[0], run->workload.pid);
	return !result && run->source->leaves_patches ? EXIT_FAILED : result;
}

static int run_command(const struct command *command, const struct arguments *arguments,
		       struct error *error)
{
	const struct run_options *options = arguments_of(arguments, &run_group);
	struct run run = {
		.monitor = command->monitor,
		.arguments = arguments,
		.options = options,
		.command = arguments->operand_count ? arguments->operands : NULL,
		.stacks = memory_limit_stack_table(arguments),
		.max_memory = memory_limit_of(arguments),
		.state = calloc(1, command->monitor->consumer->size),
		.signals.fd = -1,
	};
	int result = run.stacks && run.state && !run_log_open(&run) ? 0 : -ENOMEM;

	if (!result && run.command)
		result = container_init_start(&run.workload.init, error);
	if (!result)
		result = run_monitor(&run, error);
	run_finish_jobs(&run);
	if (run.state)
		run.monitor->consumer->close(&run);
	close_source(&run);
	watchdog_release(&run.watchdog);
	id_list_release(&run.chosen.pids);
	id_list_release(&run.memory_guard.neighbours);
	target_ends_release(&run.ends);
	workload_abandon(&run.workload);
	free(run.state);
	run_log_close(&run);
	stack_table_free(run.stacks);
	close_if_open(run.signals.fd);
	return result;
}

void run_make_command(const struct monitor *monitor, struct command *command)
{
	size_t count = 0;

	*command = (struct command){ monitor->name,
				     monitor->summary,
				     monitor->usage,
				     .examples = monitor->examples,
				     .unoffered = monitor->unoffered,
				     .monitor = monitor,
				     .run = run_command };
	for (size_t i = 0; i < MAX_MONITOR_GROUPS && monitor->groups[i]; i++)
		command->groups[count++] = monitor->groups[i];
	command->groups[count++] = &run_group;
	command->groups[count++] = &memory_limit_group;
	for (size_t i = 0; i < MAX_MONITOR_GROUPS && monitor->consumer->groups[i]; i++)
		command->groups[count++] = monitor->consumer->groups[i];
}
