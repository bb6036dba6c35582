// SPDX-License-Identifier: GPL-2.0
/*
 * Opens a capture, and gives a log of events a matcher to feed.
 *
 * For --at TIME the later events are withheld from the matcher, so that objects as well as totals
 * are those of that time. The file is still read to its end, for the events that come late.
 */
#include "load.h"

#include <string.h>

#include "cli/console.h"
#include "cli/memory_limit.h"
#include "matcher/matcher.h"
#include "readers/readers.h"
#include "symbols/mappings.h"
#include "util/base.h"
#include "util/units.h"

struct load_options {
	const char *format;
};

static const struct option_spec specs[] = {
	{ "input-format", 0, OPTION_TEXT, offsetof(struct load_options, format), "FORMAT",
	  "read the files as this, whatever they look like" },
	{ 0 },
};

const struct option_group load_group = { "What to read", specs, sizeof(struct load_options) };

struct replay {
	struct reading reading;
	struct loader *loader;
	const struct reader *reader;
	bool alone;
	struct matcher *matcher;
	enum moment moment;
	uint64_t until; /* the time of the last event to take */
	bool goes_on; /* there were events after that */
};

int loader_open(struct loader *loader, const struct arguments *arguments, struct error *error)
{
	const struct load_options *options = arguments_of(arguments, &load_group);
	const struct option_list *folders;
	int err;

	*loader = (struct loader){ arguments, memory_limit_stack_table(arguments) };
	if (!loader->stacks)
		return -ENOMEM;
	err = options->format ? readers_find(options->format, &loader->format, error) : 0;
	if (!err)
		err = output_open(&loader->output, arguments, error);
	for (char **path = arguments->operands; !err && *path; path++)
		err = output_register_path(loader->output,
					   strcmp(*path, "-") ? *path : "/dev/stdin", PATH_READ,
					   error);
	if (err)
		return err;
	folders = output_needs(loader->output)->debug_dirs;
	loader->dsos = dsos_new(folders->items, folders->count, &console_log);
	return loader->dsos ? 0 : -ENOMEM;
}

void loader_close(struct loader *loader)
{
	output_close(loader->output);
	dsos_free(loader->dsos);
	stack_table_free(loader->stacks);
}

static int take_in_time(void *context, const struct event *event)
{
	struct replay *replay = context;

	if (event->time <= replay->until)
		return matcher_take(replay->matcher, event);
	replay->goes_on = true;
	return 0;
}

/* memlog's users expect the peak RSS, unless they ask for objects, which a peak does not keep. */
static enum moment choose_moment(const struct replay *replay, const struct output_needs *needs)
{
	if (needs->has_moment || needs->request.churn || replay->reader != &memlog_reader)
		return needs->moment;
	if (!needs->request.objects && !needs->request.min_age)
		return MOMENT_PEAK_RSS;
	log_printf(&console_log,
		   "%s is shown at its end, since the peak RSS keeps no single objects",
		   replay->reading.name);
	return MOMENT_END;
}

static int begin_replay(struct reading *reading, const struct origin *recorded, struct sink *sink,
			struct error *error)
{
	struct replay *replay = container_of(reading, struct replay, reading);
	struct loader *loader = replay->loader;
	const struct output_needs *needs = output_needs(loader->output);
	struct matcher_options options = { loader->stacks, *recorded,
					   memory_limit_of(loader->arguments) };
	struct origin *origin = &options.origin;
	int err;

	if (needs->verdicts && origin->traits & ORIGIN_TIMES)
		origin->traits |= ORIGIN_VERDICTS;
	/* A recording has payloads just when the live run listed its objects. */
	err = output_admit(loader->output, origin, replay->alone && origin->print_payload, error);
	if (err)
		return err;
	replay->moment = choose_moment(replay, needs);
	options.moment = replay->moment == MOMENT_TIME ? MOMENT_END : replay->moment;
	options.counts_churn = needs->request.churn;
	options.keep_payloads = needs->request.objects && origin->print_payload;
	replay->matcher = matcher_new(&options);
	if (!replay->matcher)
		return -ENOMEM;
	replay->until = origin->started + MIN(needs->moment_time, UINT64_MAX - origin->started);
	*sink = replay->moment == MOMENT_TIME ? (struct sink){ take_in_time, replay } :
						matcher_sink(replay->matcher);
	return 0;
}

static int end_replay(struct replay *replay)
{
	const struct output_needs *needs = output_needs(replay->loader->output);
	struct reading *reading = &replay->reading;
	bool midway = replay->moment == MOMENT_TIME &&
		      (replay->goes_on || reading->end_time >= replay->until);
	struct profile *profile = matcher_profile_at(replay->matcher, &needs->request,
						     midway ? replay->until : reading->end_time);

	if (!profile)
		return -ENOMEM;
	reading->profile = profile;
	if (midway)
		profile->moment = MOMENT_TIME;
	else if (replay->moment == MOMENT_TIME)
		log_printf(&console_log, "%s ends after %s, so it is shown at its end",
			   reading->name, units_time(profile->time - profile->origin.started).text);
	return 0;
}

/* A ready-made profile has only the totals of one moment, whatever its origin had. */
static int admit_ready_made(const struct replay *replay, struct error *error)
{
	const struct output_needs *needs = output_needs(replay->loader->output);
	const struct profile *profile = replay->reading.profile;
	struct origin origin = profile->origin;
	int err;

	origin.traits &= ~(ORIGIN_OBJECTS | ORIGIN_RSS);
	if (profile->difference)
		output_expect_difference(replay->loader->output);
	err = output_admit(replay->loader->output, &origin, false, error);
	if (!err && needs->has_moment && profile->moment != MOMENT_END)
		return error_usage(error, "%s does not hold the end of its run\n  leave --at out",
				   replay->reading.name);
	return err;
}

static int admit_to_combine(struct loader *loader, const struct reading *reading,
			    struct error *error)
{
	const struct profile *profile = reading->profile;

	if (profile->difference)
		return error_set(error, -EINVAL,
				 "%s is a difference already\n  give it to \"report\" by itself",
				 reading->name);
	*(profile_is_census(profile) ? &loader->census : &loader->trace) = reading->name;
	if (loader->census && loader->trace)
		return error_set(
			error, -EINVAL,
			"%s is a census, which has holders, and %s a trace, which has call stacks\n"
			"  give two censuses, or two traces",
			loader->census, loader->trace);
	if (origin_is_kernel_census(&profile->origin))
		loader->of_kernel = reading->name;
	else if (profile_is_census(profile))
		loader->of_process = reading->name;
	if (loader->of_kernel && loader->of_process)
		return error_set(error, -EINVAL,
				 "%s is a census of a kernel, and %s of a process\n"
				 "  give two of a kernel, or two of a process",
				 loader->of_kernel, loader->of_process);
	*(profile->origin.traits & ORIGIN_SIZES ? &loader->sized : &loader->unsized) =
		reading->name;
	if (loader->sized && loader->unsized)
		return error_set(error, -EINVAL,
				 "%s counts bytes, and %s only objects\n"
				 "  trace both with a size= on each allocation event, or neither",
				 loader->sized, loader->unsized);
	return 0;
}

static int read_file(struct replay *replay, FILE *file, struct error *error)
{
	int err = readers_read(file, &replay->reader, &replay->reading, error);

	if (!err)
		err = replay->matcher ? end_replay(replay) : admit_ready_made(replay, error);
	if (!err && !replay->alone)
		err = admit_to_combine(replay->loader, &replay->reading, error);
	if (!err)
		replay->reading.profile->missing |= replay->reading.missing;
	matcher_free(replay->matcher);
	return err;
}

int loader_read(struct loader *loader, const char *path, bool alone, struct profile **profile,
		struct error *error)
{
	bool is_stdin = !strcmp(path, "-");
	struct replay replay = {
		.reading = {
			.name = is_stdin ? "stdin" : path,
			.stacks = loader->stacks,
			.notes = &console_log,
			.dsos = loader->dsos,
			.begin = begin_replay,
		},
		.loader = loader,
		.reader = loader->format,
		.alone = alone,
	};
	FILE *file;
	int err;

	if (!alone && output_needs(loader->output)->request.objects)
		return error_usage(error, "--csv lists the objects of one capture\n"
					  "  give \"report\" each file by itself");
	if (is_stdin && loader->stdin_read)
		return error_usage(error, "stdin can be read only once\n  save it in a file");
	loader->stdin_read |= is_stdin;
	file = is_stdin ? stdin : fopen(path, "re");
	if (!file)
		return error_system(error, "cannot read %s: %m", path);
	err = read_file(&replay, file, error);
	if (!is_stdin)
		fclose(file);
	if (err)
		profile_free(replay.reading.profile);
	*profile = err ? NULL : replay.reading.profile;
	return err;
}

int loader_report(struct loader *loader, struct profile *profile, struct error *error)
{
	int result = profile ? output_prepare(loader->output, profile) : -ENOMEM;

	if (!result)
		result = output_finish(loader->output, profile, error);
	profile_free(profile);
	return result;
}
