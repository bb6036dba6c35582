/* "perf-prof census": what is in a process, a core file or the kernel now, with no tracing. */
#include "commands.h"

#include "cli/console.h"
#include "cli/memory_limit.h"
#include "output/output.h"
#include "perf/target.h"
#include "proc/proc.h"
#include "scan/census/census.h"
#include "scan/kernel/account/kernel_census.h"
#include "util/base.h"
#include "util/clock.h"

struct census_arguments {
	const char *pid;
	uint64_t max_pause;
	uint64_t verbosity;
	bool kernel, show_text, quiet;
};

#define FIELD(name) offsetof(struct census_arguments, name)

static const struct option_spec specs[] = {
	{ "pids", 'p', OPTION_TEXT, FIELD(pid), "PID", "look at this running process" },
	{ "kernel", 0, OPTION_FLAG, FIELD(kernel), .help = "look at the running kernel" },
	{ "max-pause", 0, OPTION_TIME, FIELD(max_pause), "TIME",
	  "never stop the process for longer than this (1s)" },
	{ "show-text", 0, OPTION_FLAG, FIELD(show_text),
	  .help = "show a sample of the text in each group of blocks" },
	{ "verbose", 'v', OPTION_REPEATED, FIELD(verbosity),
	  .help = "tell how long each step and each pause takes" },
	{ "quiet", 'q', OPTION_FLAG, FIELD(quiet), .help = "no remarks" },
	{ 0 },
};

static const struct census_arguments defaults = { .max_pause = OPTION_UNSET };

static const struct option_group census_group = { "The census", specs, sizeof(defaults),
						  &defaults };

static int parse_pid(const char *text, pid_t *pid, struct error *error)
{
	struct id_list pids = { 0 };
	int err = id_list_parse(&pids, text, "-p", error);

	if (!err && pids.count != 1)
		err = error_usage(
			error,
			"a census is of one process\n"
			"  take one of each with --json, and give those files to \"report\"");
	if (!err && (*pid = thread_process(pids.ids[0])) <= 0)
		err = error_set(error, -ESRCH, "there is no process %d", pids.ids[0]);
	id_list_release(&pids);
	return err;
}

static int take_census(const struct arguments *arguments, struct output *output,
		       struct stack_table *stacks, struct profile **profile, struct error *error)
{
	const struct census_arguments *given = arguments_of(arguments, &census_group);
	struct census_options options = {
		.stacks = stacks,
		.debug_dirs = output_needs(output)->debug_dirs,
		.max_memory = memory_limit_of(arguments),
		.max_pause = given->max_pause == OPTION_UNSET ? SECOND : given->max_pause,
		.shows_text = given->show_text,
		.notes = given->quiet ? NULL : &console_log,
		.details = given->verbosity ? &console_log : NULL,
	};
	pid_t pid = 0;
	int err;

	if (given->kernel) {
		struct ram_census_options of_kernel = { stacks, options.max_memory,
							options.shows_text, options.details };

		return census_of_kernel(&of_kernel, profile, error);
	}
	if (given->pid) {
		err = parse_pid(given->pid, &pid, error);
		return err ? err : census_of_process(&options, pid, profile, error);
	}
	err = output_register_path(output, arguments->operands[0], PATH_READ, error);
	return err ? err : census_of_core(&options, arguments->operands[0], profile, error);
}

static int run_census(const struct command *command UNUSED, const struct arguments *arguments,
		      struct error *error)
{
	const struct census_arguments *given = arguments_of(arguments, &census_group);
	struct stack_table *stacks;
	struct profile *profile = NULL;
	struct output *output = NULL;
	int result;

	if (arguments->operand_count + !!given->pid + given->kernel != 1)
		return error_usage(
			error,
			"census needs one process, one core file or the kernel\n"
			"  as in \"perf-prof census -p 4711\", \"perf-prof census core.4711\" or "
			"\"perf-prof census --kernel\"");
	if (given->kernel && given->max_pause != OPTION_UNSET)
		return error_usage(error,
				   "--max-pause is for a process: the kernel is never stopped\n"
				   "  leave it out");
	stacks = stack_table_new(0);
	result = stacks ? output_open(&output, arguments, error) : -ENOMEM;
	if (!result)
		result =
			output_admit(output, given->kernel ? &kernel_census_origin : &census_origin,
				     false, error);
	if (!result)
		result = take_census(arguments, output, stacks, &profile, error);
	if (!result)
		result = output_prepare(output, profile);
	if (!result)
		result = output_finish(output, profile, error);
	profile_free(profile);
	output_close(output);
	stack_table_free(stacks);
	return result;
}

const struct command census_command = {
	.name = "census",
	.summary =
		"tell what holds the memory of a process, a core file or the kernel, and what is lost",
	.usage = "-p PID | CORE | --kernel [OPTIONS]",
	.groups = { &census_group, &output_show_group, &output_files_group, &output_gate_group,
		    &memory_limit_group },
	.run = run_census,
};
