// SPDX-License-Identifier: GPL-2.0
/* Checks what the user wants to see against the evidence, and writes it. */
#include "output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analysis/census/holder_growth.h"
#include "analysis/only.h"
#include "analysis/suppress.h"
#include "baseline.h"
#include "cli/console.h"
#include "gate.h"
#include "loose_patterns.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"
#include "writers.h"

struct show_options {
	struct view view;
	int style; /* an enum style, or -1 */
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
	bool expects_difference, has_admitted_census;
};

#define FIELD(name) offsetof(struct show_options, name)

static const char *const groupings[] = { "stack",   "owner", "library", "comm",
					 "process", "cache", NULL };
static const char *const styles[] = { "leak", "size-count", "brief", NULL };
static const char *const measures[] = { "live", "allocations", "allocated", "temporary", NULL };
static const char *const moments[] = {
	[MOMENT_END] = "end",
	[MOMENT_PEAK] = "peak",
	[MOMENT_PEAK_RSS] = "peak-rss",
};

static const struct option_spec show_specs[] = {
	{ "at", 0, OPTION_TEXT, FIELD(at), "end|peak|peak-rss|TIME",
	  "the moment to report; a time counts from the start" },
	{ "measure", 0, OPTION_CHOICE, FIELD(view.measure), NULL,
	  "what stacks are ranked and drawn by", measures },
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
	{ "allocator", 0, OPTION_LIST, FIELD(view.owners.allocators), "PATTERN",
	  "a function or library that allocates for its callers" },
	{ "only", 0, OPTION_LIST, FIELD(view.owners.only), "PATTERN",
	  "keep just the stacks through this function, file or module" },
	{ "suppress", 0, OPTION_LIST, FIELD(suppress), "FILE",
	  "leave out the stacks in this file, LeakSanitizer's or valgrind's" },
	{ "debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR", "look here for debug files too" },
	{ "style", 0, OPTION_CHOICE, FIELD(style), NULL,
	  "the layout of the text; brief on a terminal, and for a census", styles },
	{ 0 },
};

static const struct show_options show_defaults = { .style = -1 };

const struct option_group output_show_group = { "What to show", show_specs, sizeof(show_defaults),
						&show_defaults };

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

/* Returns the option that needs single objects rather than totals, or NULL. */
static const char *object_option(const struct output *output)
{
	const struct show_options *show = &output->show;

	if (writers_needs(output->writers).objects)
		return "--csv";
	if (show->than || show->view.comms)
		return show->than ? "--than" : "--comm";
	if (show->view.by == BY_COMM)
		return "--by comm";
	return show->view.by == BY_PROCESS ? "--by process" : NULL;
}

/* Churn is counted for each stack as a whole. The list of --csv does not depend on the measure. */
static int check_measure(const struct show_options *show, struct error *error)
{
	const struct {
		bool asked;
		const char *option;
	} conflicts[] = {
		{ show->than != 0, "--than" },
		{ show->view.comms, "--comm" },
		{ show->view.by == BY_COMM, "--by comm" },
		{ show->view.by == BY_PROCESS, "--by process" },
	};

	for (size_t i = 0; show->view.measure && i < ARRAY_SIZE(conflicts); i++) {
		if (conflicts[i].asked)
			return error_usage(
				error,
				"%s needs single objects, and --measure %s keeps only totals by stack\n"
				"  leave one of them out",
				conflicts[i].option, measures[show->view.measure]);
	}
	return 0;
}

static bool at_a_peak(const struct output_needs *needs)
{
	return needs->moment == MOMENT_PEAK || needs->moment == MOMENT_PEAK_RSS;
}

static int compute_needs(struct output *output, struct error *error)
{
	const struct show_options *show = &output->show;
	const struct option_list *only = &show->view.owners.only;
	struct output_needs *needs = &output->needs;

	for (size_t i = 0; i < only->count; i++) {
		if (!*only->items[i])
			return error_usage(
				error,
				"the pattern of --only is empty\n"
				"  name a function, a source file, a library or a kernel module");
	}
	needs->request.comm_totals = show->view.comms || show->view.by == BY_COMM;
	needs->request.objects = writers_needs(output->writers).objects;
	needs->request.dead_stacks = writers_needs(output->writers).dead_stacks || only->count;
	needs->request.churn = show->view.measure != MEASURE_LIVE;
	needs->request.min_age = show->than;
	needs->stacks = writers_needs(output->writers).stacks || show->view.by == BY_OWNER ||
			show->view.by == BY_LIBRARY || only->count || needs->request.churn;
	needs->comms = needs->request.comm_totals || needs->request.objects;
	needs->gates_on_verdicts = gate_verdict(&output->gate) != VERDICT_RETAINED;
	needs->gates_on_unreachable = gate_verdict(&output->gate) == VERDICT_UNREACHABLE;
	needs->verdicts = show->verdict || needs->gates_on_verdicts;
	needs->debug_dirs = &show->debug_dirs;
	needs->suppressions = &output->suppressions;
	needs->caches = needs->verdicts || show->view.by == BY_CACHE;
	if (show->at && parse_moment(show->at, needs, error))
		return -EINVAL;
	/* A past moment has only totals, and --junit makes do with those. */
	needs->request.processes =
		show->view.by == BY_PROCESS ||
		(writers_needs(output->writers).processes && needs->moment == MOMENT_END);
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
	return check_measure(show, error);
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

static int keep_only_in_baseline(struct output *output, struct error *error)
{
	const struct option_list *only = &output->show.view.owners.only;
	struct profile *profile = output->baseline.profile;
	size_t own_patterns = profile->only_count;
	uint32_t missing = profile->missing;

	if (profile_keep_only(profile, only))
		return -ENOMEM;
	/* What the baseline lacks excuses nothing, so its stacks that are not whole do no harm. */
	profile->missing = missing;
	if (!own_patterns || (only->count && profile->only_count == own_patterns))
		return 0;
	return error_usage(
		error,
		"the baseline %s was taken with --only %s, so other stacks would all look new\n"
		"  give this run the same --only, or take the baseline again",
		output->gate.baseline, profile->only[0].pattern);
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
	output->show.view.style = output->show.style < 0 ? STYLE_LEAK : output->show.style;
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
	if (!err && output->gate.baseline)
		err = keep_only_in_baseline(output, error);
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

/*
 * Whoever names their own events, or asks for each object, expects the original's layout. Once the
 * kernel has passed a gate on unreachable objects, a list of its stacks has only what caches hold.
 */
static enum style default_style(const struct output *output, const struct origin *origin,
				bool list_objects, bool has_passed)
{
	bool is_clean_kernel = has_passed && output->needs.gates_on_unreachable &&
			       origin->traits & ORIGIN_KERNEL_EVENTS;
	bool own_events =
		origin->traits & ORIGIN_KERNEL_EVENTS && origin->spaces & 1U << SPACE_CUSTOM;

	if (own_events || list_objects || output->show.view.by != BY_STACK)
		return STYLE_LEAK;
	if (origin->traits & ORIGIN_HOLDER_PATHS)
		return STYLE_BRIEF;
	if (!writers_text_is_on_stdout(output->writers))
		return STYLE_LEAK;
	return is_clean_kernel || isatty(STDOUT_FILENO) ? STYLE_BRIEF : STYLE_LEAK;
}

void output_expect_difference(struct output *output)
{
	output->expects_difference = true;
}

static int admit_census(struct output *output, const struct origin *origin, struct error *error)
{
	const struct show_options *show = &output->show;
	const struct {
		bool asked;
		const char *option, *lack;
	} refusals[] = {
		{ show->view.by != BY_STACK, "--by", "knows only what holds a block" },
		{ show->view.measure != MEASURE_LIVE, "--measure",
		  "sees only what is in memory now" },
		{ show->at != NULL, "--at", "is of one moment" },
		{ show->than != 0, "--than", "does not know the age of a block" },
		{ show->view.comms, "--comm", "does not know who allocated a block" },
		{ show->view.owners.allocators.count != 0, "--allocator", "has no call stacks" },
		{ show->view.copies != 0, "--count", "runs no workload" },
		{ output->needs.request.objects, "--csv", "keeps no single blocks" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		if (refusals[i].asked)
			return error_usage(error,
					   "%s cannot go with a census, which %s\n"
					   "  leave the option out, or trace with \"perf-prof %s\"",
					   refusals[i].option, refusals[i].lack,
					   origin_is_kernel_census(origin) ? "kmemleak" : "heap");
	}
	if (output->suppressions.entry_count && !output->has_admitted_census)
		log_printf(
			&console_log,
			"valgrind's entries match call stacks, so they hide nothing in a census\n"
			"  write leak:PATTERN with the name of a type or a root");
	output->has_admitted_census = true;
	return 0;
}

static int admit_measure(enum measure_kind measure, const struct origin *origin,
			 struct error *error)
{
	uint32_t served = origin_measures(origin);
	const char *lack = "the allocations that were freed again",
		   *advice = "leave the option out";

	if (!measure || served & measure_bit(measure))
		return 0;
	if (!served && origin->traits & ORIGIN_TIMES) {
		advice =
			"give --measure to the run that writes the snapshot, or report its --record file";
	} else if (served && measure == MEASURE_ALLOCATED) {
		lack = "sizes";
		advice = "give each --alloc event a size=, or use --measure allocations";
	} else if (served && measure == MEASURE_ALLOCATIONS) {
		lack = "the number of allocations between its samples";
		advice = "use --measure allocated";
	} else if (served) {
		lack = "the order of all allocations in each thread";
		advice = origin->sample_interval && origin->traits & ORIGIN_TIMES ?
				 "trace without --sample, or use --measure allocations" :
				 "use --measure allocated";
	}
	return error_usage(error,
			   "--measure %s needs %s, which this %s capture does not have\n  %s",
			   measures[measure], lack, origin->tool, advice);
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
		{ view->by == BY_PROCESS, ORIGIN_PROCESSES, "--by process", "totals by process" },
		{ needs->request.min_age != 0, ORIGIN_TIMES | ORIGIN_CPU_TIMES, "--than", "times" },
		{ needs->request.min_age != 0, ORIGIN_OBJECTS, "--than", "single objects" },
		{ needs->moment == MOMENT_PEAK, ORIGIN_OBJECTS, "--at peak", "history" },
		{ needs->moment == MOMENT_PEAK_RSS, ORIGIN_RSS, "--at peak-rss", "resident sizes" },
		{ needs->moment == MOMENT_TIME, ORIGIN_TIMES | ORIGIN_CPU_TIMES, "--at TIME",
		  "times" },
		{ needs->moment == MOMENT_TIME, ORIGIN_OBJECTS, "--at TIME", "history" },
	};

	if (origin->traits & ORIGIN_HOLDER_PATHS && admit_census(output, origin, error))
		return -EINVAL;
	if (admit_measure(view->measure, origin, error))
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(requirements); i++) {
		if (requirements[i].asked && !(origin->traits & requirements[i].any_of))
			return error_usage(error,
					   "%s needs %s, which this %s capture does not have\n"
					   "  leave the option out",
					   requirements[i].option, requirements[i].lack,
					   origin->tool);
	}
	if (view->by == BY_CACHE && !(origin->spaces & 1U << SPACE_SLAB) &&
	    !(origin->traits & ORIGIN_KERNEL_EVENTS && origin->spaces & 1U << SPACE_CUSTOM))
		return error_usage(
			error,
			"--by cache needs slab objects, which this %s capture does not have\n"
			"  trace them with \"perf-prof kmemleak\"",
			origin->tool);
	if (output->show.style < 0)
		view->style = default_style(output, origin, list_objects, false);
	view->list_objects = list_objects && origin->traits & ORIGIN_OBJECTS && !at_a_peak(needs) &&
			     view->by == BY_STACK && view->style == STYLE_LEAK && !view->measure;
	needs->request.objects |= view->list_objects;
	if (output->gate.baseline && baseline_admit(&output->baseline, origin, error))
		return -EINVAL;
	return gate_admit(&output->gate, origin,
			  output->expects_difference || output->gate.baseline, error);
}

int output_prepare(const struct output *output, struct profile *profile)
{
	/* A snapshot holds verdicts even if its run did not show them. */
	if (output->needs.verdicts && profile->origin.traits & ORIGIN_TIMES)
		profile->origin.traits |= ORIGIN_VERDICTS;
	profile_finish(profile);
	if (profile_keep_only(profile, &output->show.view.owners.only))
		return -ENOMEM;
	if (profile_find_loose_patterns(profile, (const char *const *)output->suppressions.patterns,
					output->suppressions.count))
		return -ENOMEM;
	if (profile_suppress(profile, &output->suppressions))
		return -ENOMEM;
	return profile->difference && profile_is_census(profile) ? holder_growth_judge(profile) : 0;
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
	struct view view = output->show.view;
	enum exit_status status = EXIT_OK;
	struct profile *change = NULL;
	struct judgement judgement;
	int err = 0;

	if (output->gate.baseline)
		err = baseline_subtract(&output->baseline, profile, &change, error);
	if (err)
		return err;
	if (change) {
		change->only = profile->only;
		change->only_count = profile->only_count;
	}
	if (gate_is_on(&output->gate)) {
		judgement = gate_judge(&output->gate, change ? change : profile);
		view.gate = &judgement;
		if (output->show.style < 0 && judgement.outcome == GATE_PASSED &&
		    view.style == STYLE_LEAK)
			view.style =
				default_style(output, &profile->origin, view.list_objects, true);
	}
	err = writers_write(output->writers, profile, change, &view, error);
	for (size_t i = 0; i < profile->loose_pattern_count; i++)
		log_printf(&console_log, "%s", profile->loose_patterns[i]);
	if (view.gate)
		status = gate_explain(view.gate);
	profile_free(change);
	return err ? err : (int)status;
}
