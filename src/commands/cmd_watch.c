// SPDX-License-Identifier: GPL-2.0
/* "perf-prof watch": a service that keeps sampling the chosen servers, and serves the results. */
#include <stdlib.h>

#include "commands.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"
#include "watch/state_dir.h"
#include "watch/supervisor/supervisor.h"

#define FIELD(name) offsetof(struct watch_options, name)

static const struct option_spec specs[] = {
	{ "kernel", 0, OPTION_FLAG, FIELD(kernel), .help = "also watch the kernel" },
	{ "listen", 0, OPTION_TEXT, FIELD(listen), "ADDRESS:PORT",
	  "serve HTTP here (127.0.0.1:9470)" },
	{ "state-dir", 0, OPTION_TEXT, FIELD(state_dir), "DIR",
	  "keep snapshots here (/var/lib/perf-prof)" },
	{ "snapshot-every", 0, OPTION_TIME, FIELD(snapshot_every), "TIME",
	  "take a snapshot at least this often (1h)", .min = 100 * MILLISECOND },
	{ "snapshot-keep", 0, OPTION_NUMBER, FIELD(snapshot_keep), "N",
	  "keep only N snapshots of each target (32)", .min = 2 },
	{ "interval", 'i', OPTION_TIME, FIELD(interval), "MS",
	  "renew the figures this often (5s; if idle, 15s)", .unit = MILLISECOND,
	  .min = 100 * MILLISECOND },
	{ "sample", 0, OPTION_SIZE, FIELD(sample_interval), "SIZE",
	  "record one allocation in about this many bytes (512K)", .min = 1 },
	{ "mmap", 0, OPTION_FLAG, FIELD(mmap), .help = "also trace anonymous mappings" },
	{ "max-memory", 0, OPTION_SIZE, FIELD(max_memory), "SIZE",
	  "keep less detail rather than use more for a target (256M)", .min = MIB },
	{ "allocator", 0, OPTION_LIST, FIELD(allocators), "PATTERN",
	  "a function or library that allocates for its callers" },
	{ "suppress", 0, OPTION_LIST, FIELD(suppress), "FILE",
	  "leave out the stacks in this file, LeakSanitizer's or valgrind's" },
	{ "debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR", "look here for debug files too" },
	{ "duration", 0, OPTION_TIME, FIELD(duration), "TIME", "stop after this long",
	  .min = MILLISECOND },
	{ "quiet", 'q', OPTION_FLAG, FIELD(quiet), .help = "no remarks" },
	{ 0 },
};

static const struct watch_options defaults = {
	.listen = "127.0.0.1:9470",
	.sample_interval = 512 * KIB,
	.max_memory = 256 * MIB,
	.snapshot_every = HOUR,
	.snapshot_keep = 32,
};

static const struct option_group watch_group = { "The service", specs, sizeof(defaults),
						 &defaults };

static int run_watch(const struct command *command UNUSED, const struct arguments *arguments,
		     struct error *error)
{
	struct watch_options options =
		*(const struct watch_options *)arguments_of(arguments, &watch_group);
	const struct choice *choice = arguments_of(arguments, &choice_group);
	char *usual_place = NULL;
	int result;

	if (arguments->operand_count)
		return error_usage(
			error,
			"watch launches nothing, and takes no \"%s\"\n"
			"  choose a program with --name, and put quotes around its pattern",
			arguments->operands[0]);
	if (!choice_count(choice) && !options.kernel)
		return error_usage(
			error, "watch needs --name, --unit, --container, --cgroups or --kernel\n"
			       "  as in \"perf-prof watch --unit redis.service --name 'nginx*'\"");
	if (!options.state_dir)
		options.state_dir = usual_place = state_dir_default();
	if (!options.state_dir || !*options.state_dir)
		return error_usage(error, "watch needs a folder for its snapshots\n"
					  "  name one with --state-dir");
	result = supervisor_run(&options, choice, error);
	free(usual_place);
	return result;
}

static const struct usage_example examples[] = {
	{ "Serve a service's leaks and the kernel's at http://127.0.0.1:9470/.",
	  "--unit redis.service --kernel" },
	{ 0 },
};

const struct command watch_command = {
	.name = "watch",
	.summary = "keep sampling servers and the kernel, and serve metrics and profiles",
	.usage = "(--name GLOB | --unit UNIT | --container ID | --cgroups CGROUPS | --kernel)... "
		 "[OPTIONS]",
	.groups = { &choice_group, &watch_group },
	.examples = examples,
	.run = run_watch,
};
