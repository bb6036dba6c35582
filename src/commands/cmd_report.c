// SPDX-License-Identifier: GPL-2.0
/* "perf-prof report": shows one capture, or the sum of several. */
#include "commands.h"

#include <stdlib.h>

#include "analysis/combine.h"
#include "cli/memory_limit.h"
#include "load.h"
#include "util/base.h"

static int report_one(struct loader *loader, const char *path, struct error *error)
{
	struct profile *profile;
	int err = loader_read(loader, path, true, &profile, error);

	return err ? err : loader_report(loader, profile, error);
}

static int report_sum(struct loader *loader, char **paths, size_t count, struct error *error)
{
	struct profile **profiles = calloc(count, sizeof(*profiles)), *sum = NULL;
	int err = 0;

	if (!profiles)
		return -ENOMEM;
	for (size_t i = 0; !err && i < count; i++)
		err = loader_read(loader, paths[i], false, &profiles[i], error);
	if (!err)
		sum = profile_merge(profiles, count, loader->stacks);
	for (size_t i = 0; i < count; i++)
		profile_free(profiles[i]);
	free(profiles);
	return err ? err : loader_report(loader, sum, error);
}

static int run_report(const struct command *command UNUSED, const struct arguments *arguments,
		      struct error *error)
{
	size_t count = (size_t)arguments->operand_count;
	struct loader loader;
	int result;

	if (!count)
		return error_usage(error, "report needs a file to read\n"
					  "  as in \"perf-prof report run.rec\"; - is stdin");
	result = loader_open(&loader, arguments, error);
	if (!result)
		result = count == 1 ? report_one(&loader, arguments->operands[0], error) :
				      report_sum(&loader, arguments->operands, count, error);
	loader_close(&loader);
	return result;
}

static const struct usage_example examples[] = {
	{ "Show the findings of a snapshot.", "before.json --style brief" },
	{ "Show the peak of a recording as a page.", "run.rec --at peak --html peak.html" },
	{ 0 },
};

const struct command report_command = {
	.name = "report",
	.summary = "show a recording, snapshots, or another tool's capture",
	.usage = "FILE... [OPTIONS]",
	.groups = { &load_group, &output_show_group, &output_files_group, &output_gate_group,
		    &memory_limit_group },
	.examples = examples,
	.run = run_report,
};
