// SPDX-License-Identifier: GPL-2.0
/* The trace monitor: prints events in time order, or counts their stacks for a flame graph. */
#include <stdlib.h>
#include <string.h>

#include "readers/profile_builder.h"
#include "reports/view.h"
#include "run/event_log.h"
#include "run/perf_source.h"
#include "util/base.h"
#include "util/outfile.h"

struct trace_options {
	struct option_list events;
	bool call_graph;
	const char *flame_graph, *output;
};

struct trace_state {
	const struct trace_options *options;
	struct outfile text;
	struct event_log log;
	char *folded_path, *svg_path;
	struct profile_builder counts;
};

#define FIELD(name) offsetof(struct trace_options, name)

static const struct option_spec specs[] = {
	{ "event", 'e', OPTION_LIST, FIELD(events), "EVENTS", "the events to print" },
	{ "call-graph", 'g', OPTION_FLAG, FIELD(call_graph), .help = "print each event's stack" },
	{ "flame-graph", 0, OPTION_TEXT, FIELD(flame_graph), "NAME",
	  "write the stacks to NAME.folded and NAME.svg instead" },
	{ "output", 'o', OPTION_TEXT, FIELD(output), "FILE", "write the text here, not to stdout" },
	{ 0 },
};

static const struct option_group group = { "What to print", specs, sizeof(struct trace_options) };

static int check_options(struct run *run, struct error *error)
{
	struct trace_state *trace = run->state;
	const struct trace_options *options = trace->options = arguments_of(run->arguments, &group);
	const char *name = options->flame_graph;
	int err = 0;

	if (name && (!*name || outfile_is_stdout(name)))
		return error_usage(error,
				   "--flame-graph needs a name, since stdout has the events");
	if (name && (asprintf(&trace->folded_path, "%s.folded", name) < 0 ||
		     asprintf(&trace->svg_path, "%s.svg", name) < 0))
		return -ENOMEM;
	if (name)
		err = outfile_check(trace->folded_path, error);
	if (name && !err)
		err = outfile_check(trace->svg_path, error);
	return err ? err :
		     outfile_open(&trace->text, options->output ?: "-", OUTFILE_PRIVATE, error);
}

static int add_events(struct run *run, struct rule_set *rules, struct event_source_options *source,
		      struct error *error)
{
	const struct trace_options *options = arguments_of(run->arguments, &group);
	struct rule_meaning meaning = { ROLE_SAMPLE,
					.stack = options->call_graph || options->flame_graph };
	struct event_specs events = { 0 };
	int err = 0;

	for (size_t i = 0; i < options->events.count && !err; i++)
		err = event_specs_parse(&events, options->events.items[i], rules->arena, error);
	for (size_t i = 0; i < events.count && !err; i++)
		err = rule_set_add(rules, &events.items[i], &meaning, error);
	free(events.items);
	source->alloc_payloads = true;
	return err;
}

static int open_trace(struct run *run, struct error *error)
{
	const struct trace_state *trace = run->state;

	if (!trace->options->events.count)
		return error_usage(error, "trace needs events, as in -e sched:sched_wakeup\n"
					  "  \"perf-prof list\" shows them");
	return perf_source_open(run, add_events, error);
}

/* The file of -o can be followed as it grows. If this fails, so does finish(), which says why. */
static int started(struct run *run)
{
	struct trace_state *trace = run->state;

	trace->log = (struct event_log){ run, trace->text.stream, .stacks = !trace->folded_path };
	outfile_publish(&trace->text, &(struct error){ 0 });
	return 0;
}

static int take(struct run *run, const struct event *event)
{
	struct trace_state *trace = run->state;
	const struct tally one = { .objects = 1 };

	if (run_has_enough_events(run))
		return 0;
	if (event->kind == EVENT_GAP && event->gap.until != GAP_ENDLESS)
		run_report_loss(run, event);
	if (event->kind != EVENT_SAMPLE)
		return 0;
	run->events++;
	if (trace->folded_path && profile_builder_add(&trace->counts, event->stack, NULL, one, one))
		return -ENOMEM;
	return event_log_add(&trace->log, event);
}

/* A reader that has gone, such as head, ends the run. */
static int tick(struct run *run, uint64_t now UNUSED)
{
	struct trace_state *trace = run->state;

	run->over |= trace->log.failure != 0;
	return event_log_flush(&trace->log);
}

static int write_view(const char *path, report_fn *write, const struct profile *profile,
		      struct error *error)
{
	struct outfile file;
	int err = outfile_open(&file, path, OUTFILE_PRIVATE, error);

	if (!err)
		err = write(profile, &(struct view){ 0 }, file.stream);
	if (!err)
		err = outfile_commit(&file, error);
	outfile_abandon(&file);
	return err;
}

static int write_flame_graph(const struct run *run, struct error *error)
{
	const struct trace_state *trace = run->state;
	struct profile *profile = profile_builder_profile(&trace->counts, &run->source->origin);
	int err;

	if (!profile)
		return -ENOMEM;
	profile->origin.traits = ORIGIN_COUNTS | ORIGIN_EVENTS;
	profile_finish(profile);
	err = write_view(trace->folded_path, report_folded, profile, error);
	if (!err)
		err = write_view(trace->svg_path, report_flame_graph, profile, error);
	profile_free(profile);
	return err;
}

static int finish(struct run *run, struct error *error)
{
	struct trace_state *trace = run->state;
	int err = event_log_flush(&trace->log);

	run_finish_jobs(run);
	if (!err && trace->folded_path)
		err = write_flame_graph(run, error);
	if (!err && trace->log.failure)
		return error_set(error, trace->log.failure, "cannot write %s: %s",
				 trace->options->output ?: "stdout", strerror(-trace->log.failure));
	if (!err)
		err = outfile_commit(&trace->text, error);
	return err ? err : run->workload.status;
}

static void close_trace(struct run *run)
{
	struct trace_state *trace = run->state;

	outfile_abandon(&trace->text);
	profile_builder_clear(&trace->counts);
	free(trace->folded_path);
	free(trace->svg_path);
}

static const struct usage_example examples[] = {
	{ "See an event's fields, with its stacks.", "-e kmem:kmalloc -g -N 10" },
	{ 0 },
};

const struct monitor trace_monitor = {
	.name = "trace",
	.summary = "print events as they happen, with their stacks",
	.usage = "-e EVENTS [OPTIONS] [-- COMMAND...]",
	.groups = { &group, &perf_source_group },
	.examples = examples,
	.unoffered = (const char *const[]){ "order-mem", NULL },
	.consumer =
		&(const struct consumer){
			.size = sizeof(struct trace_state),
			.open = check_options,
			.started = started,
			.take = take,
			.tick = tick,
			.finish = finish,
			.close = close_trace,
		},
	.open = open_trace,
};
