/*
 * The command behind every monitor: check everything, start tracing, run the loop, report.
 * Whatever can be refused is refused before the target is touched.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/memory_limit.h"
#include "matcher/matcher.h"
#include "periodic.h"
#include "run.h"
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

static struct monitor_context make_context(struct run *run, const struct arguments *arguments)
{
	const struct output_needs *needs = output_needs(run->output);

	return (struct monitor_context){
		.options = arguments_of(arguments, run->monitor->options),
		.command = arguments->operand_count ? arguments->operands : NULL,
		.debug_dirs = needs->debug_dirs,
		.stacks = run->stacks,
		.matcher = &run->matcher,
		.notes = run->options->quiet ? NULL : &console_log,
		.warnings = &console_log,
		.verbosity = run->options->verbosity,
		.max_memory = memory_limit_of(arguments),
		.wants_stacks = needs->stacks,
		.wants_comms = needs->comms || run->options->verbosity,
		.wants_rss = needs->moment == MOMENT_PEAK_RSS || periodic_records(arguments),
	};
}

static int open_source(struct run *run, const struct monitor_context *context, struct error *error)
{
	const struct output_needs *needs = output_needs(run->output);
	char host[HOST_NAME_MAX + 1] = "";
	struct origin *origin;
	int err = run->monitor->open(context, &run->plan, error);

	if (err)
		return err;
	origin = &run->plan.source->origin;
	if (!gethostname(host, sizeof(host) - 1))
		origin->host = stack_table_string(run->stacks, host, strlen(host));
	if (needs->verdicts)
		origin->traits |= ORIGIN_VERDICTS;
	err = output_admit(run->output, origin, run->plan.list_objects, error);
	if (!err && needs->moment == MOMENT_TIME &&
	    (needs->request.objects || needs->request.comm_totals || needs->request.min_age ||
	     needs->gates_on_verdicts))
		return error_usage(
			error,
			"a live run keeps only totals for --at TIME, not objects or verdicts\n"
			"  end it then with --duration, or --record it and use \"report --at\"");
	return err;
}

static int open_matcher(struct run *run, const struct monitor_context *context)
{
	const struct output_needs *needs = output_needs(run->output);
	struct origin *origin = &run->plan.source->origin;

	origin->started = clock_now();
	origin->wall_offset = (int64_t)(clock_read(CLOCK_REALTIME) - origin->started);
	run->matcher = matcher_new(&(struct matcher_options){
		.stacks = run->stacks,
		.origin = *origin,
		.max_memory = context->max_memory,
		.keep_payloads = run->plan.list_objects,
		.moment = needs->moment,
		.moment_time = needs->moment_time,
	});
	return run->matcher ? 0 : -ENOMEM;
}

/* We hold a descriptor for each event, thread and CPU, and one for each binary. */
static void raise_descriptor_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files))
		return;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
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

/* The command is forked first, so that it inherits neither our limits nor half a thread. */
static int start(struct run *run, const struct monitor_context *context, struct error *error)
{
	struct source *source = run->plan.source;
	int err = 0;

	if (context->command)
		err = workload_fork(&run->workload, context->command, source, &run->signals, error);
	raise_descriptor_limit();
	if (!err)
		err = worker_start(&run->worker, error);
	if (!err)
		err = open_matcher(run, context);
	if (!err)
		err = source->ops->start(source, run->workload.pid, error);
	if (!err)
		err = check_spare_descriptors(error);
	if (err)
		return err;
	/* A Ctrl-C from before the fork has missed the command, which would run on untraced. */
	if (context->command && signals_ask_to_end())
		return error_set(error, -EINTR, "interrupted before %s was launched",
				 context->command[0]);
	log_printf(context->notes, "tracing started%s",
		   context->command || run->options->duration ? "" : "; Ctrl-C gives the report");
	if (!context->command)
		return 0;
	err = workload_release(&run->workload, error);
	return !err && source->ops->launched ? source->ops->launched(source, error) : err;
}

/* Returns the exit status, or a negative errno. */
static int report(struct run *run, struct error *error)
{
	uint64_t now = clock_now();
	bool jobs_done = !periodic_stop(run->periodic, now);
	struct profile *profile;
	int result;

	if (!jobs_done)
		log_printf(&console_log, "out of memory for the last snapshot, metrics or events");
	jobs_done &= worker_finish(run->worker);
	run->worker = NULL;
	profile = matcher_profile_at(run->matcher, &output_needs(run->output)->request, now);
	result = profile ? output_prepare(run->output, profile) : -ENOMEM;
	if (!result) {
		profile->incomplete |= run_is_incomplete(run);
		result = output_finish(run->output, profile, error);
	}
	profile_free(profile);
	if (result < 0 || result == EXIT_LEAKS)
		return result;
	if (!jobs_done)
		return EXIT_FAILED;
	return run->workload.status ? run->workload.status : result;
}

/* Hours of evidence are not thrown away for a failure at their end. What it hid is a gap. */
static int salvage(struct run *run, int failure, struct error *error)
{
	struct event gap = { clock_now(), EVENT_GAP, .gap = { UINT64_MAX, 1, 1 } };
	struct error later = { 0 };

	log_printf(&console_log, "tracing has failed, so all in this report is uncertain");
	matcher_take(run->matcher, &gap);
	if (report(run, &later) < 0 && later.text[0])
		log_printf(&console_log, "%s", later.text);
	error->usage = false;
	return failure;
}

static int run_and_report(struct run *run, struct error *error)
{
	int err = loop_run(run, error);

	return err ? salvage(run, err, error) : report(run, error);
}

static bool asks_for_explanation(const struct monitor *monitor, const struct arguments *arguments)
{
	return monitor->explain && arguments->operand_count == 1 && !arguments->after_dashes &&
	       !strcmp(arguments->operands[0], "help");
}

static int run_monitor(struct run *run, const struct arguments *arguments, struct error *error)
{
	struct monitor_context context = make_context(run, arguments);
	int result = 0;

	if (asks_for_explanation(run->monitor, arguments)) {
		context.command = NULL;
		return run->monitor->explain(&context, stdout, error);
	}
	/* With no slash it is looked for in PATH, and is not the file of that name here. */
	if (context.command && strchr(context.command[0], '/'))
		result = output_register_path(run->output, context.command[0], PATH_READ, error);
	if (!result)
		result = open_source(run, &context, error);
	if (!result)
		result = periodic_open(&run->periodic, run, arguments, error);
	if (!result)
		result = start(run, &context, error);
	if (!result)
		result = periodic_start(run->periodic);
	if (!result)
		result = run_and_report(run, error);
	if (result >= 0 && run->workload.pid && !run->workload.exited)
		log_printf(context.notes, "%s (pid %d) is no longer traced, and was left to run",
			   run->workload.command[0], run->workload.pid);

	worker_finish(run->worker);
	periodic_close(run->periodic);
	if (run->plan.source)
		run->plan.source->ops->close(run->plan.source);
	workload_abandon(&run->workload);
	matcher_free(run->matcher);
	return result;
}

static int trace(const struct command *command, const struct arguments *arguments,
		 struct error *error)
{
	struct run run = {
		.monitor = command->monitor,
		.options = arguments_of(arguments, &run_group),
		.signals.fd = -1,
		.stacks = memory_limit_stack_table(arguments),
	};
	/* This may wait for the other end of a pipe, so Ctrl-C must still have its usual effect. */
	int result = run.stacks ? output_open(&run.output, arguments, error) : -ENOMEM;

	if (!result)
		result = signals_open(&run.signals, error);
	if (!result)
		result = run_monitor(&run, arguments, error);
	output_close(run.output);
	stack_table_free(run.stacks);
	signals_close(&run.signals);
	return result;
}

void run_make_command(const struct monitor *monitor, struct command *command)
{
	*command = (struct command){
		.name = monitor->name,
		.summary = monitor->summary,
		.usage = monitor->usage,
		.groups = { monitor->options, &run_group, &memory_limit_group, &periodic_group,
			    &output_show_group, &output_files_group, &output_gate_group },
		.monitor = monitor,
		.run = trace,
	};
}
