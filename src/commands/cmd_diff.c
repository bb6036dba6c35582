// SPDX-License-Identifier: GPL-2.0
/* "perf-prof diff": shows what has grown and shrunk between two captures. */
#include "commands.h"

#include "analysis/combine.h"
#include "cli/memory_limit.h"
#include "load.h"
#include "util/base.h"

static int report_difference(struct loader *loader, char **paths, struct error *error)
{
	struct profile *before = NULL, *after = NULL, *difference = NULL;
	int err;

	output_expect_difference(loader->output);
	err = loader_read(loader, paths[0], false, &before, error);
	if (!err)
		err = loader_read(loader, paths[1], false, &after, error);
	if (!err)
		difference = profile_difference(before, after, loader->stacks);
	if (difference) {
		difference->before.name = paths[0];
		difference->after.name = paths[1];
	}
	profile_free(before);
	profile_free(after);
	return err ? err : loader_report(loader, difference, error);
}

static int run_diff(const struct command *command UNUSED, const struct arguments *arguments,
		    struct error *error)
{
	struct loader loader;
	int result;

	if (arguments->operand_count != 2)
		return error_usage(error,
				   "diff compares two files, and was given %d\n"
				   "  as in \"perf-prof diff before.json after.json\"",
				   arguments->operand_count);
	result = loader_open(&loader, arguments, error);
	if (!result)
		result = report_difference(&loader, arguments->operands, error);
	loader_close(&loader);
	return result;
}

static const struct usage_example examples[] = {
	{ "Show what has grown.", "before.json after.json" },
	{ "Fail if that is over a megabyte.", "before.json after.json --fail-over 1M" },
	{ 0 },
};

static const char *const unoffered[] = { "csv", "baseline", NULL };

const struct command diff_command = {
	.name = "diff",
	.summary = "show what has changed between two captures",
	.usage = "BEFORE AFTER [OPTIONS]",
	.groups = { &load_group, &output_show_group, &output_files_group, &output_gate_group,
		    &memory_limit_group },
	.examples = examples,
	.unoffered = unoffered,
	.run = run_diff,
};
