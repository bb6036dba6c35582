// SPDX-License-Identifier: GPL-2.0
/* "perf-prof census": what is in a process, a core file or the kernel now, with no tracing. */
#include "commands.h"

#include <string.h>

#include "analysis/combine.h"
#include "cli/console.h"
#include "cli/memory_limit.h"
#include "output/output.h"
#include "perf/target.h"
#include "proc/proc.h"
#include "run/chosen_processes.h"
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
			"  --name or --unit adds up those of a server, and so does \"report\" for files of --json");
	if (!err && (*pid = thread_process(pids.ids[0])) <= 0)
		err = error_set(error, -ESRCH, "there is no process %d", pids.ids[0]);
	id_list_release(&pids);
	return err;
}

/* Takes a census over, and adds it to the sum, which may be NULL. */
static int add_census(struct profile **sum, struct profile *census, struct stack_table *stacks)
{
	struct profile *both[] = { *sum, census };

	if (!*sum) {
		*sum = census;
		return 0;
	}
	*sum = profile_merge(both, ARRAY_SIZE(both), stacks);
	profile_free(both[0]);
	profile_free(both[1]);
	return *sum ? 0 : -ENOMEM;
}

static int note_failure(struct profile *profile, const struct error *failure,
			struct stack_table *stacks)
{
	const char *text = stack_table_string(stacks, failure->text, SIZE_MAX);

	return text ? profile_add_missing(profile, MISSING_PROCESS, text) : -ENOMEM;
}

/*
 * The processes are stopped one after the other. One that ends first held no memory. One that
 * cannot be read leaves the evidence incomplete.
 */
static int census_of_several(const struct census_options *options, const struct id_list *pids,
			     struct profile **sum, struct error *error)
{
	struct error failure = { 0 };
	int err = 0, last = 0;

	for (size_t i = 0; !err && i < pids->count; i++) {
		struct profile *census = NULL;

		*error = (struct error){ 0 };
		last = census_of_process(options, pids->ids[i], &census, error);
		if (!last) {
			err = add_census(sum, census, options->stacks);
			continue;
		}
		profile_free(census);
		if (last == -EINTR || error->usage)
			return last;
		if (!failure.text[0] && !process_has_ended(pids->ids[i]))
			error_write(&failure, false, "%s is left out: %s",
				    process_label(pids->ids[i], NULL).text,
				    error->text[0] ? error->text : strerror(-last));
	}
	if (err)
		return err;
	if (!*sum)
		return last < 0 ? last : -ESRCH;
	*error = (struct error){ 0 };
	return failure.text[0] ? note_failure(*sum, &failure, options->stacks) : 0;
}

static int census_of_choice(const struct census_options *options, const struct choice *choice,
			    struct profile **profile, struct error *error)
{
	struct chosen_processes chosen = { 0 };
	int err = chosen_processes_find(&chosen, choice, options->notes, error);

	if (!err)
		err = census_of_several(options, &chosen.pids, profile, error);
	id_list_release(&chosen.pids);
	if (err)
		return err;
	(*profile)->origin.target = stack_table_string(options->stacks, chosen.name, SIZE_MAX);
	return (*profile)->origin.target ? 0 : -ENOMEM;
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
	const struct choice *choice = arguments_of(arguments, &choice_group);
	pid_t pid = 0;
	int err;

	if (choice_count(choice))
		return census_of_choice(&options, choice, profile, error);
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
	bool chooses = choice_count(arguments_of(arguments, &choice_group)) > 0;
	struct stack_table *stacks;
	struct profile *profile = NULL;
	struct output *output = NULL;
	int result;

	if (arguments->operand_count + !!given->pid + chooses + given->kernel != 1)
		return error_usage(
			error,
			"census needs one process, one core file or the kernel\n"
			"  as in \"perf-prof census -p 4711\", \"perf-prof census --name shop\",\n"
			"  \"perf-prof census core.4711\" or \"perf-prof census --kernel\"");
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

static const struct usage_example examples[] = {
	{ "See what holds a server's memory, and what it has lost.", "-p $PID" },
	{ "Account for every page of RAM.", "--kernel" },
	{ "Save it, to compare with a later one by diff.", "-p $PID --json before.json" },
	{ 0 },
};

static const char *const unoffered[] = { "at",	    "by",	 "count", "than",    "comm",
					 "verdict", "allocator", "csv",	  "measure", NULL };

const struct command census_command = {
	.name = "census",
	.summary =
		"tell what holds the memory of a process, a core file or the kernel, and what is lost",
	.usage = "-p PID | --name GLOB | CORE | --kernel [OPTIONS]",
	.groups = { &census_group, &choice_group, &output_show_group, &output_files_group,
		    &output_gate_group, &memory_limit_group },
	.examples = examples,
	.unoffered = unoffered,
	.run = run_census,
};
