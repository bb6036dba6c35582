// SPDX-License-Identifier: GPL-2.0
/*
 * The kmemleak monitor: pairs the events that the user names, or those of a preset. Its command
 * line is that of the original perf-prof. This file chooses the events; for the rest, see:
 *
 *   a sample becomes an alloc or a free   lib/sources/events/translate.c, take_sample()
 *   the tree of live objects              lib/matcher/live_tree.c; its rules are in matcher.c
 *   early frees, and their collection     lib/matcher/early_frees.c
 *   lost events                           src/leaks/leaks.c, take_gap()
 *   SIGUSR1                               src/leaks/leaks.c, take_signal()
 */
#include <fnmatch.h>
#include <stdlib.h>

#include "abi/kernel_sampler_abi.h"
#include "leaks/leaks.h"
#include "presets.h"
#include "run/perf_source.h"
#include "scan/kernel/inspector/kernel_scan.h"
#include "sources/events/cache_choice.h"
#include "util/base.h"

#define MAX_EVENT_NAME 64
#define MAX_TARGET_TEXT 512

enum stack_policy {
	STACKS_ALL,
	STACKS_ADAPTIVE
};
enum loss_policy {
	LOSS_UNCERTAIN,
	LOSS_RECLAIM
};

struct kmemleak_options {
	struct option_list allocs, frees, events, presets, caches;
	bool call_graph, no_kprobes, refs, scan, own_tasks;
	enum stack_policy stacks;
	enum loss_policy on_loss;
	uint64_t settle, sample_interval;
};

#define FIELD(name) offsetof(struct kmemleak_options, name)

static const struct option_spec specs[] = {
	{ "alloc", 0, OPTION_LIST, FIELD(allocs), "EVENTS", "the events that allocate" },
	{ "free", 0, OPTION_LIST, FIELD(frees), "EVENTS", "the events that free" },
	{ "event", 'e', OPTION_LIST, FIELD(events), "EVENTS",
	  "the first is as --alloc, and the second as --free" },
	{ "preset", 0, OPTION_LIST, FIELD(presets), "PRESETS",
	  "any of slab,pages,percpu,vmalloc (slab)" },
	{ "cache", 0, OPTION_LIST, FIELD(caches), "CACHE", "trace only this slab cache" },
	{ "sample", 0, OPTION_SIZE, FIELD(sample_interval), "SIZE",
	  "record one allocation in about this many bytes, and estimate", .min = 1 },
	{ "scan", 0, OPTION_FLAG, FIELD(scan),
	  .help = "search the kernel for pointers, to tell what is lost" },
	{ "own-tasks", 0, OPTION_FLAG, FIELD(own_tasks),
	  .help = "with --scan, count only what the command's own tasks allocate" },
	{ "refs", 0, OPTION_FLAG, FIELD(refs),
	  .help = "each --alloc adds a reference, and each --free drops one" },
	{ "call-graph", 'g', OPTION_FLAG, FIELD(call_graph),
	  .help = "take a stack for every allocation" },
	{ "stacks", 0, OPTION_CHOICE, FIELD(stacks), NULL,
	  "adaptive: take no stacks at busy call sites that do not leak",
	  (const char *const[]){ "all", "adaptive", NULL } },
	{ "no-kprobes", 0, OPTION_FLAG, FIELD(no_kprobes),
	  .help = "add no kprobes beyond those that EVENTS name" },
	{ "settle", 0, OPTION_TIME, FIELD(settle), "TIME",
	  "watch frees for this long after the target ends" },
	{ "on-loss", 0, OPTION_CHOICE, FIELD(on_loss), NULL,
	  "reclaim: when events are lost, report and start over",
	  (const char *const[]){ "uncertain", "reclaim", NULL } },
	{ 0 },
};

static const struct kmemleak_options defaults = { .settle = OPTION_UNSET };
static const struct option_group group = { "What to trace", specs, sizeof(defaults), &defaults };

static bool uses_presets(const struct kmemleak_options *options)
{
	return !options->allocs.count && !options->frees.count && !options->events.count;
}

/*
 * Returns the options, with each -e in the place of the option that it stands for, and with the
 * scan that a gate implies.
 */
static struct kmemleak_options options_of(const struct run *run)
{
	const struct leaks *leaks = run->state;
	struct kmemleak_options options =
		*(const struct kmemleak_options *)arguments_of(run->arguments, &group);

	if (options.events.count) {
		options.allocs = (struct option_list){ options.events.items, 1 };
		options.frees =
			(struct option_list){ options.events.items + 1, options.events.count - 1 };
	}
	if (leaks && uses_presets(&options) && !options.sample_interval)
		options.scan |= output_needs(leaks->output)->gates_on_unreachable;
	return options;
}

static int parse_events(const struct option_list *lists, struct event_specs *events,
			struct arena *arena, struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < lists->count && !err; i++)
		err = event_specs_parse(events, lists->items[i], arena, error);
	return err;
}

/* Tells whether the event that has taken over from a retired NAME_node is traced too. */
static bool names_successor(const struct event_specs *events, const struct event_spec *retired,
			    char successor[MAX_EVENT_NAME])
{
	snprintf(successor, MAX_EVENT_NAME, "%.*s", (int)(strlen(retired->text) - strlen("_node")),
		 retired->text);
	for (size_t i = 0; i < events->count; i++) {
		if (!fnmatch(events->items[i].text, successor, 0))
			return true;
	}
	return false;
}

static int add_events(struct rule_set *rules, const struct event_specs *events,
		      const struct rule_meaning *meaning, const struct log *notes,
		      struct error *error)
{
	for (size_t i = 0; i < events->count; i++) {
		const struct event_spec *event = &events->items[i];
		int err = rule_set_add(rules, event, meaning, error);
		char successor[MAX_EVENT_NAME];

		if (err == -ENOENT && preset_is_retired_event(event) &&
		    names_successor(events, event, successor)) {
			log_printf(notes, "skipping %s: this kernel reports it as %s", event->text,
				   successor);
			*error = (struct error){ 0 };
		} else if (err) {
			return err;
		}
	}
	return 0;
}

static bool are_slab_events(const struct event_specs *events)
{
	for (size_t i = 0; i < events->count; i++) {
		if (!preset_is_slab_event(&events->items[i]))
			return false;
	}
	return events->count > 0;
}

static int add_users_events(const struct run *run, struct rule_set *rules,
			    const struct preset_options *completion, struct error *error)
{
	struct kmemleak_options options = options_of(run);
	struct rule_meaning meaning = { ROLE_ALLOC,
					.stack = options.call_graph || run->needs.stacks };
	struct event_specs allocs = { 0 }, frees = { 0 };
	int err = parse_events(&options.allocs, &allocs, rules->arena, error);

	if (!err)
		err = parse_events(&options.frees, &frees, rules->arena, error);
	meaning.space = !options.refs && are_slab_events(&allocs) ? SPACE_SLAB : SPACE_CUSTOM;
	if (!err)
		err = add_events(rules, &allocs, &meaning, run->notes, error);
	meaning.role = ROLE_FREE;
	meaning.stack = run->options->verbosity > 1;
	for (size_t i = 0; i < frees.count && completion && !meaning.stack; i++) {
		if (frees.items[i].stack)
			log_printf(run->notes,
				   "the stacks of %s are not taken: only -vv prints those of frees",
				   frees.items[i].text);
	}
	if (!err)
		err = add_events(rules, &frees, &meaning, run->notes, error);
	if (!err && completion && meaning.space == SPACE_SLAB)
		err = preset_complete_slab(rules, completion);
	free(allocs.items);
	free(frees.items);
	return err;
}

/*
 * Without a target the rules are only explained. The user's need not be whole, and none is added.
 */
static int add_rules(const struct run *run, struct rule_set *rules, struct error *error)
{
	const char *slab_preset = "slab";
	bool explaining = !rules->scope.target;
	struct kmemleak_options options = options_of(run);
	struct preset_options presets = { !options.no_kprobes, explaining ? NULL : run->notes,
					  options.scan, options.sample_interval != 0 };
	int err;

	if (!uses_presets(&options))
		return add_users_events(run, rules, explaining ? NULL : &presets, error);
	/* A scan would otherwise bring the other presets too. */
	if (options.caches.count && !options.presets.count)
		options.presets = (struct option_list){ &slab_preset, 1 };
	err = presets_add(rules, &options.presets, &presets, error);
	if (err || !options.caches.count)
		return err;
	return cache_choice_apply(rules, &options.caches, presets.notes, error);
}

/* The kernel's own allocators hand out no live address, so there a repeat proves a free. */
static bool has_own_events(const struct rule_set *rules)
{
	const struct rule *rule = rules->first;

	while (rule && (rule->frees || preset_knows_event(rule->event)))
		rule = rule->next;
	return rule != NULL;
}

/* A driver allocates in workers and interrupts too, and a scan lets the rest of the system pass. */
static bool counts_whole_system(const struct kmemleak_options *options)
{
	return options->scan && !options->own_tasks;
}

static bool traces_every_allocation(const struct kmemleak_options *options,
				    const struct target *target)
{
	return counts_whole_system(options) && !options->caches.count && !target->cpus.count &&
	       !target_has_tasks(target) && !target->cgroup_fds.count;
}

static int configure_source(struct run *run, struct rule_set *rules,
			    struct event_source_options *source, struct error *error)
{
	struct kmemleak_options options = options_of(run);
	struct leaks *leaks = run->state;
	int err = add_rules(run, rules, error);

	leaks->list_objects = run->options->verbosity || !rule_set_has_sizes(rules);
	leaks->reclaim_on_loss = options.on_loss == LOSS_RECLAIM;
	source->adaptive = options.stacks == STACKS_ADAPTIVE;
	source->alloc_payloads = leaks->list_objects;
	source->free_payloads = run->options->verbosity > 1;
	source->caches = uses_presets(&options) || run->needs.caches;
	source->processes = run->needs.processes;
	if (uses_presets(&options))
		source->traits = ORIGIN_VERDICTS | ORIGIN_RUNTIME_BLOCKS;
	else if (options.refs || has_own_events(rules))
		source->traits = options.refs ? ORIGIN_REFS : ORIGIN_OWN_EVENTS;
	source->traits |= KMEMLEAK_TRAITS;
	source->scans = options.scan;
	if (options.own_tasks && !source->launches)
		return error_usage(error,
				   "--own-tasks narrows a run to the command that it launches\n"
				   "  give a command, and leave out -a");
	if (counts_whole_system(&options))
		source->launches = false;
	if (traces_every_allocation(&options, rules->scope.target))
		kernel_scan_report_untraced(run->inspector);
	source->has_settle = options.settle != OPTION_UNSET;
	source->settle = options.settle;
	source->is_interrupted = signals_ask_to_end;
	if (!err && source->has_settle && rules->has_uprobes)
		return error_usage(error,
				   "--settle waits for the kernel, and a process defers no frees\n"
				   "  leave it out when tracing with uprobes");
	return err;
}

static int check_sampling(const struct kmemleak_options *given, struct error *error)
{
	if (!uses_presets(given) || given->refs)
		return error_usage(error, "--sample knows only the slab and pages presets\n"
					  "  leave out either it, or --alloc, --free and --refs");
	if (given->scan)
		return error_usage(error,
				   "a scan must know every object, and --sample leaves most out\n"
				   "  sample to find the cache that grows; then scan with --cache");
	if (given->stacks == STACKS_ADAPTIVE)
		return error_usage(error, "--sample takes few stacks, and needs each of them\n"
					  "  leave out --stacks adaptive");
	if (given->sample_interval > KERNEL_SAMPLER_MAX_INTERVAL)
		return error_usage(error, "--sample takes at most 1024G\n  512K suits most runs");
	return presets_check_sampled(&given->presets, error);
}

static int check_events(const struct run *run, struct error *error)
{
	const struct kmemleak_options *given = arguments_of(run->arguments, &group);
	int err = given->sample_interval ? check_sampling(given, error) : 0;

	if (err)
		return err;
	if (given->events.count > 2 ||
	    (given->events.count && given->allocs.count + given->frees.count))
		return error_usage(
			error,
			"-e is given twice at most, and in place of --alloc and --free\n"
			"  for example: -e kmem:kmalloc,kmem:kmem_cache_alloc -e kmem:kfree");
	if (given->refs && uses_presets(given))
		return error_usage(
			error,
			"--refs counts the references that --alloc takes and --free drops\n"
			"  for example: --alloc kprobe:my_get//ptr=arg1/ --free kprobe:my_put//ptr=arg1/");
	if (given->scan && !uses_presets(given))
		return error_usage(error, "--scan knows only the kernel's own allocators\n"
					  "  use --preset, and --only to keep one driver");
	if (options_of(run).scan && given->on_loss == LOSS_RECLAIM)
		return error_usage(error,
				   "--on-loss reclaim forgets the objects that --scan would judge\n"
				   "  leave it out: a scan decides what a loss has made uncertain");
	if (given->caches.count && !uses_presets(given))
		return error_usage(error, "--cache narrows the slab preset\n"
					  "  leave --alloc and --free out, or give each a filter");
	if (given->presets.count && !uses_presets(given))
		return error_usage(error, "--preset brings its own events\n"
					  "  give either it, or --alloc and --free");
	return 0;
}

/* A report of a few caches must not pass for one of all. */
static int name_caches(struct run *run, const struct option_list *caches)
{
	struct origin *origin = &run->source->origin;
	char text[MAX_TARGET_TEXT];
	size_t length = (size_t)snprintf(text, sizeof(text), "%s, in", origin->target);

	for (size_t i = 0; i < caches->count && length < sizeof(text); i++)
		length += (size_t)snprintf(text + length, sizeof(text) - length, "%s %s",
					   i ? " and" : "", caches->items[i]);
	origin->target = stack_table_string(run->stacks, text, strlen(text));
	return origin->target ? 0 : -ENOMEM;
}

static int kmemleak_open(struct run *run, struct error *error)
{
	struct kmemleak_options options = options_of(run);
	int err = check_events(run, error);

	if (!err && !options.allocs.count != !options.frees.count)
		err = error_usage(error,
				  "--%s is missing: allocations are paired with their frees\n"
				  "  for example: --alloc kmem:kmalloc --free kmem:kfree",
				  options.allocs.count ? "free" : "alloc");
	if (!err && options.scan)
		err = kernel_scan_open(&run->inspector, error);
	if (!err)
		err = perf_source_open_sampled(run, configure_source, options.sample_interval,
					       error);
	if (!err && options.scan)
		run->source->origin.traits |= ORIGIN_SCANS;
	if (!err && run->command && counts_whole_system(&options))
		run->source->origin.target = WHOLE_SYSTEM;
	if (!err && options.caches.count)
		err = name_caches(run, &options.caches);
	return err;
}

static void explain_events(const struct rule_set *rules, enum rule_role role, FILE *out)
{
	const char *before = role == ROLE_ALLOC ? " --alloc '" : " --free '";
	bool any = false;

	for (const struct rule *rule = rules->first; rule; rule = rule->next) {
		const struct event_spec *spec = &rule->spec;

		if (rule->meaning.role != role || rule->is_unused)
			continue;
		fprintf(out, "%s%s/%s/ptr=%s/", any ? "," : before, rule->name,
			spec->filter ? spec->filter : "", spec->pointer ? spec->pointer : "ptr");
		if (spec->size)
			fprintf(out, "size=%s/", spec->size);
		else if (role == ROLE_ALLOC)
			fputs("[size=EXPR/]", out);
		if (role == ROLE_ALLOC)
			fputs(spec->stack ? "stack/" : "[stack/]", out);
		any = true;
	}
	fprintf(out, any ? "'" : "%sEVENTS'", before);
}

static int kmemleak_explain(struct run *run, FILE *out, struct error *error)
{
	struct rule_set rules = { 0 };
	int err = check_events(run, error);

	if (!err)
		err = rule_set_open(&rules, error);
	rules.scope.debug_dirs = &run->needs.debug_dirs;
	if (!err)
		err = add_rules(run, &rules, error);
	if (!err) {
		fputs("perf-prof kmemleak", out);
		explain_events(&rules, ROLE_ALLOC, out);
		explain_events(&rules, ROLE_FREE, out);
		fputs(" [-g] [--flame-graph NAME] [--comm] [--than TIME] [-C CPUS] [-p PIDS] [-v]\n",
		      out);
	}
	for (const struct rule *rule = rules.first; rule && !err; rule = rule->next) {
		char *format = tracefs_format_text(&rules.tracefs, rule->event);

		fprintf(out, "\n%s\n%s", rule->name, format ? format : "");
		free(format);
	}
	rule_set_close(&rules);
	return err;
}

static const struct usage_example examples[] = {
	{ "Fail if a driver's test loses memory.", "--scan --fail-on unreachable -- ./test.sh" },
	{ "Find the stack behind a cache that grows.", "--cache kmalloc-64 --duration 60s" },
	{ "Wait for a slow leak, at little cost.", "--sample 512K --duration 8h" },
	{ 0 },
};

const struct monitor kmemleak_monitor = {
	.name = "kmemleak",
	.summary = "find leaks in the kernel, or in any allocator that has events",
	.usage = "[--alloc EVENTS --free EVENTS | --preset PRESETS] [OPTIONS] [-- COMMAND...]",
	.groups = { &group, &perf_source_group },
	.examples = examples,
	.unoffered = (const char *const[]){ "order-mem", NULL },
	.consumer = &leaks_consumer,
	.open = kmemleak_open,
	.explain = kmemleak_explain,
};
