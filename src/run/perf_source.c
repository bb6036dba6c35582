// SPDX-License-Identifier: GPL-2.0
/* The options are those of the original perf-prof, so that old scripts keep working. */
#include "perf_source.h"

#include <stdlib.h>

#include "sources/bpf/bpf_source.h"

#define DEFAULT_WATERMARK 25
#define MAX_RING_PAGES (1 << 18)

struct perf_options {
	struct option_list cpus, pids, tids, cgroups;
	bool system_wide;
	uint64_t ring_pages, watermark;
	uint64_t order_memory; /* Its syntax is checked, but nothing uses it. */
};

#define FIELD(name) offsetof(struct perf_options, name)
#define ONE_CLOCK "every event is stamped with CLOCK_MONOTONIC"
#define NO_ESTIMATES "\"make bench\" measures the cost of tracing"

static const struct option_spec specs[] = {
	{ "cpus", 'C', OPTION_LIST, FIELD(cpus), "CPUS", "count what happens on these CPUs" },
	{ "pids", 'p', OPTION_LIST, FIELD(pids), "PIDS", "count what these processes do" },
	{ "tids", 't', OPTION_LIST, FIELD(tids), "TIDS", "count what these threads do" },
	{ "cgroups", 0, OPTION_LIST, FIELD(cgroups), "CGROUPS", "count what these cgroups do" },
	{ "system-wide", 'a', OPTION_FLAG, FIELD(system_wide),
	  .help = "count every task and interrupt while the command runs" },
	{ "mmap-pages", 'm', OPTION_NUMBER, FIELD(ring_pages), "PAGES",
	  "the size of each CPU's ring (chosen for you)", .min = 1 },
	{ "watermark", 0, OPTION_PERCENT, FIELD(watermark), "PERCENT",
	  "wake up when a ring is this full (25)" },
	{ "order", 0, OPTION_IGNORED, .help = "no effect: events are always ordered" },
	{ "order-mem", 0, OPTION_SIZE, FIELD(order_memory), "SIZE",
	  "no effect: ordering takes no memory" },
	{ "monotonic", 0, OPTION_IGNORED, .help = "no effect: " ONE_CLOCK },
	{ "tsc", 0, OPTION_REFUSED, .help = ONE_CLOCK },
	{ "kvmclock", 0, OPTION_REFUSED, .value = "GUEST", .help = ONE_CLOCK },
	{ "clock-offset", 0, OPTION_REFUSED, .value = "N", .help = ONE_CLOCK },
	{ "usage-self", 0, OPTION_REFUSED, .value = "MS", .help = NO_ESTIMATES },
	{ "perfeval-cpus", 0, OPTION_REFUSED, .value = "CPUS", .help = NO_ESTIMATES },
	{ "perfeval-pids", 0, OPTION_REFUSED, .value = "PIDS", .help = NO_ESTIMATES },
	{ "sampling-limit", 0, OPTION_REFUSED, .value = "N",
	  .help = "a dropped free would be a false leak; try --stacks adaptive" },
	{ 0 },
};

static const struct perf_options defaults = { .watermark = DEFAULT_WATERMARK };
const struct option_group perf_source_group = { "Target and rings", specs, sizeof(defaults),
						&defaults };

static int check_options(const struct perf_options *options, bool launches, struct error *error)
{
	bool tasks = options->pids.count || options->tids.count;

	if (tasks + (options->cgroups.count > 0) + (launches || options->system_wide) > 1)
		return error_usage(error,
				   "there is more than one kind of target\n"
				   "  give only one of -p and -t, --cgroups, or %s\n"
				   "  to stop after a time, use --duration",
				   launches ? "a command" : "-a");
	if (options->watermark > 100)
		return error_usage(error, "--watermark takes a percentage from 0 to 100");
	if (options->ring_pages > MAX_RING_PAGES)
		return error_usage(error, "--mmap-pages takes at most %d", MAX_RING_PAGES);
	return 0;
}

static int make_target(const struct perf_options *options, struct target *target,
		       struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < options->cpus.count && !err; i++)
		err = target_add_cpus(&target->cpus, options->cpus.items[i], "--cpus", error);
	for (size_t i = 0; i < options->pids.count && !err; i++)
		err = target_add_pids(target, options->pids.items[i], error);
	for (size_t i = 0; i < options->tids.count && !err; i++)
		err = target_add_tids(target, options->tids.items[i], error);
	for (size_t i = 0; i < options->cgroups.count && !err; i++)
		err = target_add_cgroups(target, options->cgroups.items[i], error);
	return err;
}

static const char *describe_target(const struct run *run, const struct perf_options *options)
{
	const char *kind = options->pids.count ? "pid" : options->tids.count ? "thread" : "cgroup";
	const struct option_list *list = options->pids.count ? &options->pids :
					 options->tids.count ? &options->tids :
							       &options->cgroups;
	char text[256] = WHOLE_SYSTEM;

	if (run->command && !options->system_wide)
		snprintf(text, sizeof(text), "%s", run->command[0]);
	else if (list->count)
		snprintf(text, sizeof(text), "%s %s", kind, list->items[0]);
	return stack_table_string(run->stacks, text, sizeof(text));
}

int perf_source_open(struct run *run, add_rules_fn *add, struct error *error)
{
	return perf_source_open_sampled(run, add, 0, error);
}

int perf_source_open_sampled(struct run *run, add_rules_fn *add, uint64_t interval,
			     struct error *error)
{
	struct bpf_source_options sampling = { interval, run->max_memory };
	const struct perf_options *options = arguments_of(run->arguments, &perf_source_group);
	struct event_source_options source = {
		.stacks = run->stacks,
		.debug_dirs = &run->needs.debug_dirs,
		.notes = run->notes,
		.warnings = run->warnings,
		.ring_pages = options->ring_pages > 0,
		.watermark = (unsigned int)options->watermark,
		.launches = run->command && !options->system_wide,
		.rss = run->needs.rss,
	};
	struct rule_set *rules = calloc(1, sizeof(*rules));
	struct target target = { 0 };
	int err = rules ? check_options(options, run->command != NULL, error) : -ENOMEM;

	if (!err && interval)
		err = bpf_source_check_rights(error);
	while (!err && source.ring_pages < options->ring_pages)
		source.ring_pages *= 2;
	err = err ?: make_target(options, &target, error) ?: rule_set_open(rules, error);
	for (size_t i = 0; !err && i < target.pids.count; i++)
		err = id_list_include(&run->ends.pids, target.pids.ids[i]);
	if (!err) {
		rules->scope = (struct uprobe_scope){ &target, source.launches, source.debug_dirs };
		err = add(run, rules, &source, error);
	}
	if (err) {
		if (rules)
			rule_set_close(rules);
		free(rules);
		target_release(&target);
		return err;
	}
	if (interval)
		err = bpf_source_open(&run->source, rules, &target, &source, &sampling, error);
	else
		err = event_source_open(&run->source, rules, &target, &source);
	if (!err)
		run->source->origin.target = describe_target(run, options);
	return err;
}
