/* Checks what the user wants to see against the evidence, and writes it. */
#include "output.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/suppress.h"
#include "baseline.h"
#include "gate.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"
#include "writers.h"

struct show_options {
	struct view view;
	const char *at;
	uint64_t than;
	bool verdict;
	struct option_list suppress, debug_dirs;
};

struct output {
	struct show_options show;
	struct gate_options gate;
	struct output_needs needs;
	struct suppressions suppressions;
	struct baseline baseline;
	struct writers *writers;
	struct path_conflicts paths;
};

#define FIELD(name) offsetof(struct show_options, name)

static const char *const groupings[] = { "stack", "owner", "library", "comm", NULL };
static const char *const styles[] = { "leak", "size-count", NULL };
static const char *const moments[] = {
	[MOMENT_END] = "end",
	[MOMENT_PEAK] = "peak",
	[MOMENT_PEAK_RSS] = "peak-rss",
};

static const struct option_spec show_specs[] = {
	{ "at", 0, OPTION_TEXT, FIELD(at), "end|peak|peak-rss|TIME",
	  "the moment to report; a time counts from the start" },
	{ "by", 0, OPTION_CHOICE, FIELD(view.by), NULL, "how to group the text", groupings },
	{ "top", 0, OPTION_NUMBER, FIELD(view.top), "K", "print only the first K of each list",
	  .min = 1 },
	{ "count", 0, OPTION_NUMBER, FIELD(view.copies), "N",
	  "divide by this many copies of the workload", .min = 1 },
	{ "than", 0, OPTION_TIME, FIELD(than), "TIME", "only objects at least this old",
	  .unit = 1 },
	{ "comm", 0, OPTION_FLAG, FIELD(view.comms), NULL,
	  "name the threads that allocated each stack's objects" },
	{ "verdict", 0, OPTION_FLAG, FIELD(verdict), NULL,
	  "add verdicts and source lines to a run with --alloc" },
	{ "allocator", 0, OPTION_LIST, FIELD(view.allocators), "PATTERN",
	  "a function or library that allocates for its callers" },
	{ "suppress", 0, OPTION_LIST, FIELD(suppress), "FILE",
	  "leave out stacks that match its leak:PATTERN lines" },
	{ "debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR", "look here for debug files too" },
	{ "style", 0, OPTION_CHOICE, FIELD(view.style), NULL, "the heading of each stack", styles },
	{ 0 },
};

const struct option_group output_show_group = { "What to show", show_specs,
						sizeof(struct show_options) };

static int parse_moment(const char *text, struct output_needs *needs, struct error *error)
{
	needs->has_moment = true;
	for (enum moment moment = 0; moment < ARRAY_SIZE(moments); moment++) {
		if (!strcmp(text, moments[moment])) {
			needs->moment = moment;
			return 0;
		}
	}
	needs->moment = MOMENT_TIME;
	if (!units_parse_time(text, SECOND, &needs->moment_time))
		return 0;
	return error_usage(
		error, "--at takes end, peak, peak-rss or a time such as 90s, not \"%s\"", text);
}

/* The option that needs single objects rather than totals, or NULL. */
static const char *object_option(const struct output *output)
{
	const struct show_options *show = &output->show;

	return writers_needs(output->writers).objects ? "--csv" :
	       show->than			      ? "--than" :
	       show->view.comms			      ? "--comm" :
	       show->view.by == BY_COMM		      ? "--by comm" :
							NULL;
}

static bool at_a_peak(const struct output_needs *needs)
{
	return needs->moment == MOMENT_PEAK || needs->moment == MOMENT_PEAK_RSS;
}

static int compute_needs(struct output *output, struct error *error)
{
	const struct show_options *show = &output->show;
	struct output_needs *needs = &output->needs;

	needs->request.comm_totals = show->view.comms || show->view.by == BY_COMM;
	needs->request.objects = writers_needs(output->writers).objects;
	needs->request.dead_stacks = writers_needs(output->writers).dead_stacks;
	needs->request.min_age = show->than;
	needs->stacks = writers_needs(output->writers).stacks || show->view.by == BY_OWNER ||
			show->view.by == BY_LIBRARY;
	needs->comms = needs->request.comm_totals || needs->request.objects;
	needs->gates_on_verdicts = gate_verdict(&output->gate) != VERDICT_RETAINED;
	needs->verdicts = show->verdict || needs->gates_on_verdicts;
	needs->debug_dirs = &show->debug_dirs;
	needs->suppressions = &output->suppressions;
	needs->caches = needs->verdicts;
	if (show->at && parse_moment(show->at, needs, error))
		return -EINVAL;
	if (at_a_peak(needs) && object_option(output))
		return error_usage(error,
				   "%s needs single objects, and of a peak only totals are kept\n"
				   "  record the run, and give \"report --at\" the peak's time",
				   object_option(output));
	if (at_a_peak(needs) && needs->gates_on_verdicts)
		return error_usage(error,
				   "--fail-on needs verdicts, and of a peak only totals are kept\n"
				   "  leave --at out, or gate the peak with --fail-over alone");
	if (needs->moment == MOMENT_TIME && gate_verdict(&output->gate) == VERDICT_UNREACHABLE)
		return error_usage(
			error, "--fail-on unreachable needs a scan, and there may be none by then\n"
			       "  leave --at out, or gate a snapshot of that time");
	if (show->view.by != BY_STACK && show->view.style != STYLE_LEAK)
		return error_usage(error, "--style %s lists stacks, so it cannot go with --by %s",
				   styles[show->view.style], groupings[show->view.by]);
	return 0;
}

static int read_suppressions(struct output *output, const char *path, struct error *error)
{
	int err = output_register_path(output, path, PATH_READ, error);
	FILE *in;

	if (err)
		return err;
	in = fopen(path, "re");
	if (!in)
		return error_system(error, "cannot read the suppressions in %s: %m", path);
	err = suppressions_read(&output->suppressions, in, path, error);
	fclose(in);
	return err;
}

/* A command that lacks a group gets its defaults. */
static void take_options(const struct arguments *arguments, const struct option_group *group,
			 void *options)
{
	const void *values = arguments_of(arguments, group);

	if (values || group->defaults)
		memcpy(options, values ? values : group->defaults, group->size);
}

int output_open(struct output **result, const struct arguments *arguments, struct error *error)
{
	struct output *output = calloc(1, sizeof(*output));
	int err;

	*result = NULL;
	if (!output)
		return -ENOMEM;
	take_options(arguments, &output_show_group, &output->show);
	take_options(arguments, &output_gate_group, &output->gate);
	err = writers_open(&output->writers, arguments, &output->paths, error);
	if (!err)
		err = compute_needs(output, error);
	for (size_t i = 0; !err && i < output->show.suppress.count; i++)
		err = read_suppressions(output, output->show.suppress.items[i], error);
	if (!err && output->gate.baseline)
		err = output_register_path(output, output->gate.baseline, PATH_READ, error);
	if (!err && output->gate.baseline)
		err = baseline_open(&output->baseline, output->gate.baseline, &output->suppressions,
				    error);
	if (err)
		output_close(output);
	else
		*result = output;
	return err;
}

void output_close(struct output *output)
{
	if (!output)
		return;
	path_conflicts_release(&output->paths);
	writers_close(output->writers);
	baseline_close(&output->baseline);
	suppressions_release(&output->suppressions);
	free(output);
}

int output_register_path(struct output *output, const char *path, enum path_use kind,
			 struct error *error)
{
	return path_conflicts_add(&output->paths, path, kind, error);
}

const struct output_needs *output_needs(const struct output *output)
{
	return &output->needs;
}

const struct view *output_view(const struct output *output)
{
	return &output->show.view;
}

int output_admit(struct output *output, const struct origin *origin, bool list_objects,
		 struct error *error)
{
	struct output_needs *needs = &output->needs;
	struct view *view = &output->show.view;
	const struct {
		bool asked;
		uint32_t any_of;
		const char *option, *lack;
	} requirements[] = {
		{ needs->request.objects, ORIGIN_OBJECTS, "--csv", "single objects" },
		{ needs->request.comm_totals, ORIGIN_COMMS, view->comms ? "--comm" : "--by comm",
		  "names of threads" },
		{ needs->request.min_age != 0, ORIGIN_TIMES | ORIGIN_CPU_TIMES, "--than", "times" },
		{ needs->request.min_age != 0, ORIGIN_OBJECTS, "--than", "single objects" },
		{ needs->moment == MOMENT_PEAK, ORIGIN_OBJECTS, "--at peak", "history" },
		{ needs->moment == MOMENT_PEAK_RSS, ORIGIN_RSS, "--at peak-rss", "resident sizes" },
		{ needs->moment == MOMENT_TIME, ORIGIN_TIMES | ORIGIN_CPU_TIMES, "--at TIME",
		  "times" },
		{ needs->moment == MOMENT_TIME, ORIGIN_OBJECTS, "--at TIME", "history" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(requirements); i++) {
		if (requirements[i].asked && !(origin->traits & requirements[i].any_of))
			return error_usage(error,
					   "%s needs %s, which this %s capture does not have\n"
					   "  leave the option out",
					   requirements[i].option, requirements[i].lack,
					   origin->tool);
	}
	view->list_objects = list_objects && origin->traits & ORIGIN_OBJECTS && !at_a_peak(needs) &&
			     view->by == BY_STACK && view->style == STYLE_LEAK;
	needs->request.objects |= view->list_objects;
	if (output->gate.baseline && baseline_admit(&output->baseline, origin, error))
		return -EINVAL;
	return gate_admit(&output->gate, origin, error);
}

int output_prepare(const struct output *output, struct profile *profile)
{
	/* A snapshot holds verdicts even if its run did not show them. */
	if (output->needs.verdicts && profile->origin.traits & ORIGIN_TIMES)
		profile->origin.traits |= ORIGIN_VERDICTS;
	profile_finish(profile);
	return profile_suppress(profile, &output->suppressions);
}

FILE *output_stream(const struct output *output)
{
	return writers_stream(output->writers);
}

int output_write_text(struct output *output, const struct profile *profile, struct error *error)
{
	return writers_write_text(output->writers, profile, NULL, &output->show.view, error);
}

int output_finish(struct output *output, const struct profile *profile, struct error *error)
{
	struct profile *change = NULL;
	enum exit_status status;
	int err = 0;

	if (output->gate.baseline)
		err = baseline_subtract(&output->baseline, profile, &change, error);
	if (err)
		return err;
	err = writers_write(output->writers, profile, change, &output->show.view, error);
	status = gate_judge(&output->gate, change ? change : profile);
	profile_free(change);
	return err ? err : (int)status;
}
