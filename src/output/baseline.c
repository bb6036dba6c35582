// SPDX-License-Identifier: GPL-2.0
/* Reads a baseline: a snapshot, or any other capture that holds a profile ready-made. */
#include "baseline.h"

#include "analysis/census/holder_growth.h"
#include "analysis/combine.h"
#include "cli/console.h"
#include "readers/readers.h"
#include "util/base.h"

static int refuse_log(struct reading *reading, const struct origin *origin UNUSED,
		      struct sink *sink UNUSED, struct error *error)
{
	return error_usage(error,
			   "the baseline %s is a log of events\n"
			   "  make a snapshot of it with \"perf-prof report --json\"",
			   reading->name);
}

int baseline_open(struct baseline *baseline, const char *path,
		  const struct suppressions *suppressions, struct error *error)
{
	struct reading reading = { .name = path, .notes = &console_log, .begin = refuse_log };
	const struct reader *reader = NULL;
	FILE *file;
	int err;

	*baseline = (struct baseline){ path, stack_table_new(0) };
	reading.stacks = baseline->stacks;
	if (!reading.stacks)
		return -ENOMEM;
	file = fopen(path, "re");
	if (!file)
		return error_system(error,
				    "cannot read the baseline %s: %m\n"
				    "  write one with --json in a run that is known to be good",
				    path);
	err = readers_read(file, &reader, &reading, error);
	fclose(file);
	baseline->profile = reading.profile;
	if (err)
		return err;
	if (baseline->profile->difference)
		return error_usage(
			error, "the baseline %s is a difference\n  give the snapshot of one run",
			path);
	baseline->profile->missing |= reading.missing;
	profile_finish(baseline->profile);
	return profile_suppress(baseline->profile, suppressions);
}

void baseline_close(struct baseline *baseline)
{
	profile_free(baseline->profile);
	stack_table_free(baseline->stacks);
	*baseline = (struct baseline){ 0 };
}

int baseline_admit(const struct baseline *baseline, const struct origin *origin,
		   struct error *error)
{
	const struct origin *old = &baseline->profile->origin;

	if ((old->traits ^ origin->traits) & ORIGIN_HOLDER_PATHS)
		return error_usage(error,
				   "the baseline %s is %s, so it cannot be compared\n"
				   "  take it again, with the same command",
				   baseline->path,
				   old->traits & ORIGIN_HOLDER_PATHS ?
					   "a census, and this is a trace" :
					   "a trace, and this is a census");
	if (old->spaces && origin->spaces && !(old->spaces & origin->spaces) &&
	    !((old->spaces | origin->spaces) & 1U << SPACE_CUSTOM))
		return error_usage(error,
				   "the baseline %s watched another kind of memory\n"
				   "  take it again, with the same command and presets",
				   baseline->path);
	if (!((old->traits ^ origin->traits) & ORIGIN_SIZES))
		return 0;
	return error_usage(error,
			   "the baseline %s has %s, so it cannot be compared\n"
			   "  take it again, with the same events",
			   baseline->path,
			   origin->traits & ORIGIN_SIZES ? "no sizes" :
							   "sizes, and this run has none");
}

int baseline_subtract(struct baseline *baseline, const struct profile *profile,
		      struct profile **difference, struct error *error)
{
	if (profile->difference)
		return error_usage(error, "--baseline cannot go with a difference\n"
					  "  leave it out: --fail-over then counts the growth");
	*difference = profile_difference(baseline->profile, profile, baseline->stacks);
	if (!*difference)
		return -ENOMEM;
	(*difference)->before.name = baseline->path;
	profile_finish(*difference);
	return profile_is_census(profile) ? holder_growth_judge(*difference) : 0;
}
