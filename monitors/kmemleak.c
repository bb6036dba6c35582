/*
 * The kmemleak monitor: pairs the events that the user names, or those of a preset.
 * Its command line is that of the original perf-prof, so that old scripts keep working.
 */
#include <fnmatch.h>
#include <stdlib.h>

#include "monitor.h"
#include "presets.h"
#include "sources/events/event_source.h"
#include "util/base.h"

#define DEFAULT_WATERMARK 25
#define MAX_EVENT_NAME 64
#define MAX_RING_PAGES (1 << 18)

enum stack_policy {
	STACKS_ALL,
	STACKS_ADAPTIVE
};
enum loss_policy {
	LOSS_UNCERTAIN,
	LOSS_RECLAIM
};

struct kmemleak_options {
	struct option_list allocs, frees, presets;
	struct option_list cpus, pids, tids, cgroups;
	bool call_graph, no_kprobes;
	enum stack_policy stacks;
	enum loss_policy on_loss;
	uint64_t ring_pages, watermark;
	uint64_t order_memory; /* checked, and not needed */
};

#define FIELD(name) offsetof(struct kmemleak_options, name)
#define ONE_CLOCK "every event is stamped with CLOCK_MONOTONIC"
#define NO_ESTIMATES "\"make bench\" measures the cost of tracing"

static const struct option_spec specs[] = {
	{ "alloc", 0, OPTION_LIST, FIELD(allocs), "EVENTS", "the events that allocate" },
	{ "free", 0, OPTION_LIST, FIELD(frees), "EVENTS", "the events that free" },
	{ "preset", 0, OPTION_LIST, FIELD(presets), "PRESETS",
	  "any of slab,pages,percpu,vmalloc (slab)" },
	{ "call-graph", 'g', OPTION_FLAG, FIELD(call_graph),
	  .help = "take a stack for every allocation" },
	{ "stacks", 0, OPTION_CHOICE, FIELD(stacks), NULL,
	  "adaptive: none from hot call sites that leak nothing",
	  (const char *const[]){ "all", "adaptive", NULL } },
	{ "no-kprobes", 0, OPTION_FLAG, FIELD(no_kprobes),
	  .help = "add no kprobes beyond those that EVENTS name" },
	{ "cpus", 'C', OPTION_LIST, FIELD(cpus), "CPUS", "count the allocations on these CPUs" },
	{ "pids", 'p', OPTION_LIST, FIELD(pids), "PIDS", "count those of these processes" },
	{ "tids", 't', OPTION_LIST, FIELD(tids), "TIDS", "count those of these threads" },
	{ "cgroups", 0, OPTION_LIST, FIELD(cgroups), "CGROUPS", "count those of these cgroups" },
	{ "on-loss", 0, OPTION_CHOICE, FIELD(on_loss), NULL,
	  "reclaim: when events are lost, report and start over",
	  (const char *const[]){ "uncertain", "reclaim", NULL } },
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

static const struct option_group group = {
	"What to trace",
	specs,
	sizeof(struct kmemleak_options),
	&(const struct kmemleak_options){ .watermark = DEFAULT_WATERMARK },
};

static int check_options(const struct monitor_context *context, struct error *error)
{
	const struct kmemleak_options *options = context->options;
	bool tasks = options->pids.count || options->tids.count;

	if (options->presets.count && (options->allocs.count || options->frees.count))
		return error_usage(error, "--preset brings its own events\n"
					  "  give either it, or --alloc and --free");
	if (tasks + (options->cgroups.count > 0) + (context->command != NULL) > 1)
		return error_usage(error, "there is more than one kind of target\n"
					  "  give only one of -p and -t, --cgroups, or a command\n"
					  "  to stop after a time, use --duration");
	if (options->watermark > 100)
		return error_usage(error, "--watermark takes a percentage from 0 to 100");
	if (options->ring_pages > MAX_RING_PAGES)
		return error_usage(error, "--mmap-pages takes at most %d", MAX_RING_PAGES);
	return 0;
}

static int make_target(const struct kmemleak_options *options, struct target *target,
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

static int parse_events(const struct option_list *lists, struct event_specs *events,
			struct arena *arena, struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < lists->count && !err; i++)
		err = event_specs_parse(events, lists->items[i], arena, error);
	return err;
}

/* Whether the event that has taken over from a retired NAME_node is traced too. */
static bool names_heir(const struct event_specs *events, const struct event_spec *retired,
		       char heir[MAX_EVENT_NAME])
{
	snprintf(heir, MAX_EVENT_NAME, "%.*s", (int)(strlen(retired->text) - strlen("_node")),
		 retired->text);
	for (size_t i = 0; i < events->count; i++) {
		if (!fnmatch(events->items[i].text, heir, 0))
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
		char heir[MAX_EVENT_NAME];

		if (err == -ENOENT && preset_is_retired_event(event) &&
		    names_heir(events, event, heir)) {
			log_printf(notes, "skipping %s: this kernel reports it as %s", event->text,
				   heir);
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

static int add_users_events(const struct monitor_context *context, struct rule_set *rules,
			    const struct preset_options *completion, struct error *error)
{
	const struct kmemleak_options *options = context->options;
	struct rule_meaning meaning = { ROLE_ALLOC,
					.stack = options->call_graph || context->wants_stacks };
	struct event_specs allocs = { 0 }, frees = { 0 };
	int err = parse_events(&options->allocs, &allocs, rules->arena, error);

	if (!err)
		err = parse_events(&options->frees, &frees, rules->arena, error);
	meaning.space = are_slab_events(&allocs) ? SPACE_SLAB : SPACE_CUSTOM;
	if (!err)
		err = add_events(rules, &allocs, &meaning, context->notes, error);
	meaning.role = ROLE_FREE;
	if (!err)
		err = add_events(rules, &frees, &meaning, context->notes, error);
	if (!err && completion && meaning.space == SPACE_SLAB)
		err = preset_complete_slab(rules, completion);
	free(allocs.items);
	free(frees.items);
	return err;
}

static bool uses_presets(const struct kmemleak_options *options)
{
	return !options->allocs.count && !options->frees.count;
}

/* Without a target they are only explained: a user's need not be whole, and none is added. */
static int make_rules(const struct monitor_context *context, struct rule_set *rules,
		      const struct target *target, struct error *error)
{
	bool explaining = !target;
	const struct kmemleak_options *options = context->options;
	struct preset_options presets = { !options->no_kprobes,
					  explaining ? NULL : context->notes };
	int err = rule_set_open(rules, error);

	if (err)
		return err;
	rules->scope =
		(struct uprobe_scope){ target, context->command != NULL, context->debug_dirs };
	if (!uses_presets(options))
		return add_users_events(context, rules, explaining ? NULL : &presets, error);
	return presets_add(rules, &options->presets, &presets, error);
}

static size_t ring_pages(const struct kmemleak_options *options)
{
	size_t pages = 1;

	while (pages < options->ring_pages)
		pages *= 2;
	return options->ring_pages ? pages : 0;
}

static const char *describe_target(const struct monitor_context *context)
{
	const struct kmemleak_options *options = context->options;
	const char *kind = options->pids.count ? "pid" : options->tids.count ? "thread" : "cgroup";
	const struct option_list *list = options->pids.count ? &options->pids :
					 options->tids.count ? &options->tids :
							       &options->cgroups;
	char text[256] = "the whole system";

	if (context->command)
		snprintf(text, sizeof(text), "%s", context->command[0]);
	else if (list->count)
		snprintf(text, sizeof(text), "%s %s", kind, list->items[0]);
	return stack_table_string(context->stacks, text, sizeof(text));
}

static int open_event_source(const struct monitor_context *context, struct rule_set *rules,
			     struct target *target, struct monitor_plan *plan)
{
	const struct kmemleak_options *options = context->options;
	bool list_objects = context->verbosity || !rule_set_has_sizes(rules);
	struct event_source_options src = {
		.stacks = context->stacks,
		.matcher = context->matcher,
		.debug_dirs = context->debug_dirs,
		.notes = context->notes,
		.warnings = context->warnings,
		.ring_pages = ring_pages(options),
		.watermark = (unsigned int)options->watermark,
		.launches = context->command != NULL,
		.adaptive = options->stacks == STACKS_ADAPTIVE,
		.alloc_payloads = list_objects,
		.free_payloads = context->verbosity > 1,
		.rss = context->wants_rss,
	};
	int err = event_source_open(&plan->source, rules, target, &src);

	if (err)
		return err;
	plan->list_objects = list_objects;
	plan->reclaim_on_loss = options->on_loss == LOSS_RECLAIM;
	plan->source->origin.tool = "kmemleak";
	plan->source->origin.target = describe_target(context);
	plan->source->origin.traits |=
		ORIGIN_STATS |
		(uses_presets(options) ? ORIGIN_VERDICTS | ORIGIN_RUNTIME_BLOCKS : 0);
	return 0;
}

static int kmemleak_open(const struct monitor_context *context, struct monitor_plan *plan,
			 struct error *error)
{
	const struct kmemleak_options *options = context->options;
	struct rule_set *rules = calloc(1, sizeof(*rules));
	struct target target = { 0 };
	int err = rules ? check_options(context, error) : -ENOMEM;

	if (!err && !options->allocs.count != !options->frees.count)
		err = error_usage(error,
				  "--%s is missing: allocations are paired with their frees\n"
				  "  for example: --alloc kmem:kmalloc --free kmem:kfree",
				  options->allocs.count ? "free" : "alloc");
	if (!err)
		err = make_target(options, &target, error);
	if (!err)
		err = make_rules(context, rules, &target, error);
	if (!err)
		return open_event_source(context, rules, &target, plan);
	if (rules)
		rule_set_close(rules);
	free(rules);
	target_release(&target);
	return err;
}

static void explain_events(const struct rule_set *rules, enum rule_role role, FILE *out)
{
	const char *before = role == ROLE_ALLOC ? " --alloc '" : " --free '";
	bool any = false;

	for (const struct rule *rule = rules->first; rule; rule = rule->next) {
		const struct event_spec *spec = &rule->spec;

		if (rule->meaning.role != role)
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

static int kmemleak_explain(const struct monitor_context *context, FILE *out, struct error *error)
{
	struct rule_set rules = { 0 };
	int err = check_options(context, error);

	if (!err)
		err = make_rules(context, &rules, NULL, error);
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

const struct monitor kmemleak_monitor = {
	.name = "kmemleak",
	.summary = "find leaks in the kernel, or in any allocator that has events",
	.usage = "[--alloc EVENTS --free EVENTS | --preset PRESETS] [OPTIONS] [-- COMMAND...]",
	.options = &group,
	.open = kmemleak_open,
	.explain = kmemleak_explain,
};
