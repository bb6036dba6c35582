// SPDX-License-Identifier: GPL-2.0
/* The heap monitor: what a process has from malloc. It picks the engine, which does the work. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/console.h"
#include "leaks/leaks.h"
#include "reports/view.h"
#include "scan/traced/heap_inspector.h"
#include "sources/heap/process_tree.h"
#include "sources/inject/inject_source.h"
#include "sources/preload/preflight.h"
#include "sources/preload/preload_source.h"
#include "sources/rings/ring_hooks.h"
#include "sources/uprobe/uprobe_source.h"

/* Uprobes may take this percentage of a thread's time, unless the user has chosen them. */
#define FALLBACK_OVERHEAD 20
#define GLIB_SLICES "G_SLICE"
#define GLIB_NO_SLICES "always-malloc"

enum engine {
	ENGINE_PRELOAD,
	ENGINE_UPROBE,
	ENGINE_INJECT,
	ENGINES,
	ENGINE_UNSET = ENGINES,
};

struct heap_options {
	enum engine engine;
	struct option_list skip;
	struct option_list pids;
	uint64_t sample_interval;
	uint64_t max_overhead, stack_copy, max_pause;
	bool children, mmap, scan, no_scan;
};

static const char *const engine_names[ENGINES + 1] = {
	[ENGINE_PRELOAD] = "preload",
	[ENGINE_UPROBE] = "uprobe",
	[ENGINE_INJECT] = "inject",
};

#define FIELD(name) offsetof(struct heap_options, name)

static const struct option_spec specs[] = {
	{ "pids", 'p', OPTION_LIST, FIELD(pids), "PIDS", "attach to these running processes" },
	{ "children", 0, OPTION_FLAG, FIELD(children),
	  .help = "also attach to the descendants that they have already" },
	{ "skip", 0, OPTION_LIST, FIELD(skip), "PATTERN",
	  "leave out the processes whose program matches" },
	{ "engine", 0, OPTION_CHOICE, FIELD(engine),
	  .help = "how to see the allocator's calls (preload, or with -p inject)",
	  .choices = engine_names },
	{ "sample", 0, OPTION_SIZE, FIELD(sample_interval), "SIZE",
	  "record one allocation in about this many bytes, and estimate", .min = 1 },
	{ "mmap", 0, OPTION_FLAG, FIELD(mmap), .help = "also trace anonymous mappings" },
	{ "scan", 0, OPTION_FLAG, FIELD(scan),
	  .help = "look for pointers at each snapshot too, and with -p; this pauses the target" },
	{ "no-scan", 0, OPTION_FLAG, FIELD(no_scan),
	  .help = "do not look for pointers when a command exits" },
	{ "max-pause", 0, OPTION_TIME, FIELD(max_pause), "TIME",
	  "give a scan up if it would stop the process for longer than this", .min = 1 },
	{ "max-overhead", 0, OPTION_PERCENT, FIELD(max_overhead), "PERCENT",
	  "detach once uprobes take this share of a thread's time (20%, if we chose them)",
	  .min = 1 },
	{ "stack-copy", 0, OPTION_SIZE, FIELD(stack_copy), "SIZE",
	  "how much stack uprobes copy for unwinding (8K)", .min = 256 },
	{ 0 },
};

static const struct heap_options defaults = { .engine = ENGINE_UNSET };
static const struct option_group group = { "What to trace", specs, sizeof(defaults), &defaults };

static bool asks_for_scan(const struct run *run)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	const struct leaks *leaks = run->state;

	return heap->scan || output_needs(leaks->output)->gates_on_unreachable;
}

/* Under uprobes a scan would keep the command under ptrace for life, so it has to be asked for. */
static enum scan_demand scan_demand_of(const struct run *run, enum engine engine)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);

	if (asks_for_scan(run))
		return SCAN_REQUIRED;
	if (!run->command || heap->no_scan || heap->sample_interval || engine == ENGINE_UPROBE)
		return SCAN_NOT_WANTED;
	return SCAN_BY_DEFAULT;
}

static struct engine_options options_for(struct run *run, enum engine engine)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	const struct leaks *leaks = run->state;

	return (struct engine_options){
		.skip = &heap->skip,
		.only = &output_view(leaks->output)->owners.only,
		.command = run->command,
		.pids = &run->chosen.pids,
		.name = run->command ? run->command[0] : run->chosen.name,
		.debug_dirs = &run->needs.debug_dirs,
		.stacks = run->stacks,
		.notes = run->notes,
		.warnings = run->warnings,
		.console = &console_log,
		.sample_interval = heap->sample_interval,
		.stack_copy = heap->stack_copy,
		.max_overhead = heap->max_overhead,
		.children = heap->children,
		.takes_any = run->needs.takes_any,
		.wants_mmap = heap->mmap,
		.wants_rss = run->needs.rss,
		.wants_comms = run->needs.comms,
		.wants_scan = scan_demand_of(run, engine) != SCAN_NOT_WANTED,
	};
}

static int open_preload(struct run *run, struct error *error)
{
	struct engine_options options = options_for(run, ENGINE_PRELOAD);

	if (!run->command)
		return error_usage(error,
				   "a library can be preloaded only into a command that we launch\n"
				   "  -p takes --engine inject or --engine uprobe");
	run->command_waits = true;
	return preload_open(&run->source, &options, error);
}

static int open_inject(struct run *run, struct error *error)
{
	struct engine_options options = options_for(run, ENGINE_INJECT);

	return inject_open(&run->source, &options, error);
}

static int open_uprobe(struct run *run, struct error *error)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	struct engine_options options = options_for(run, ENGINE_UPROBE);
	int err;

	if (heap->engine == ENGINE_UNSET && !heap->max_overhead)
		options.max_overhead = FALLBACK_OVERHEAD;
	run->command_waits = run->command && asks_for_scan(run);
	if (heap->sample_interval)
		return error_usage(
			error, "--sample would save nothing with uprobes: every call must trap\n"
			       "  --engine inject samples a running process");
	err = run->command ? 0 : inject_remove_leftovers(&run->chosen.pids, heap->children, error);
	return err ? err : uprobe_open(&run->source, &options, error);
}

static const struct {
	const struct engine_hooks *hooks;
	int (*open)(struct run *run, struct error *error);
} engines[ENGINES] = {
	[ENGINE_PRELOAD] = { &ring_hooks, open_preload },
	[ENGINE_UPROBE] = { &uprobe_hooks, open_uprobe },
	[ENGINE_INJECT] = { &ring_hooks, open_inject },
};

/* Before 2.76, GLib keeps its objects in slabs of its own, where no scan can tell them apart. */
static void switch_slices_off(void)
{
	const char *given = getenv(GLIB_SLICES);
	char *both;

	if (!given)
		setenv(GLIB_SLICES, GLIB_NO_SLICES, true);
	else if (!strstr(given, GLIB_NO_SLICES) && asprintf(&both, "%s," GLIB_NO_SLICES, given) > 0)
		setenv(GLIB_SLICES, both, true);
}

static int open_engine(struct run *run, enum engine engine, struct error *error)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	enum scan_demand demand = scan_demand_of(run, engine);
	int err = engines[engine].open(run, error);

	if (err)
		return err;
	if (demand != SCAN_NOT_WANTED) {
		run->prepare_command = switch_slices_off;
		run->source->origin.traits |= ORIGIN_SCANS;
	}
	return heap_inspector_open(&run->inspector, engines[engine].hooks, demand, heap->max_pause);
}

/* Uprobes put no code into a process, so they reach most of those that injection declines. */
static int fall_back_to_uprobes(struct run *run, int failure, struct error *error)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	int cause_length = (int)strcspn(error->text, "\n");
	struct error second = { 0 };

	if (run->command || heap->engine != ENGINE_UNSET || heap->sample_interval || error->usage ||
	    failure == -ENOMEM || failure == -ESRCH || failure == -EEXIST || failure == -ENOEXEC)
		return failure;
	if (open_engine(run, ENGINE_UPROBE, &second)) {
		error_append(error, "\n  uprobes will not do here: %.*s",
			     (int)strcspn(second.text, "\n"), second.text);
		return failure;
	}
	log_printf(&console_log,
		   "using uprobes, which cost far more, since injection is declined: %.*s\n"
		   "  we detach if they take %u%% of a thread's time; --max-overhead sets that",
		   cause_length, error->text,
		   (unsigned int)(heap->max_overhead ? heap->max_overhead : FALLBACK_OVERHEAD));
	error->text[0] = '\0';
	return 0;
}

static enum engine choose_engine(const struct run *run, const struct heap_options *heap)
{
	if (heap->engine != ENGINE_UNSET)
		return heap->engine;
	return !run->command || preflight_refusal(run->command[0]) ? ENGINE_INJECT : ENGINE_PRELOAD;
}

/* The library may yet trace part of a command that injection declines. */
static int open_chosen(struct run *run, const struct heap_options *heap, struct error *error)
{
	enum engine engine = choose_engine(run, heap);
	int err = open_engine(run, engine, error);
	struct error second;

	if (!err || heap->engine != ENGINE_UNSET || engine != ENGINE_INJECT)
		return err;
	if (!run->command)
		return err == -ENOSYS ? fall_back_to_uprobes(run, err, error) : err;
	/*
	 * Where injection does not exist, the better message is why the preloaded library will not
	 * do.
	 */
	if (err == -ENOSYS)
		return open_engine(run, ENGINE_PRELOAD, error);
	return open_engine(run, ENGINE_PRELOAD, &second) ? err : 0;
}

static int check_options(const struct run *run, const struct heap_options *heap,
			 struct error *error)
{
	const char *scan_option = heap->scan ? "--scan" : "--fail-on unreachable";
	bool chooses = choice_count(arguments_of(run->arguments, &choice_group)) > 0;
	bool attaches = heap->pids.count > 0 || chooses;
	bool may_probe = heap->engine == ENGINE_UPROBE ||
			 (heap->engine == ENGINE_UNSET && attaches && !heap->sample_interval);

	if (attaches == (run->command != NULL))
		return error_usage(
			error,
			"heap traces either a command or running processes\n"
			"  perf-prof heap -- ./program, or perf-prof heap -p PID, or --name GLOB");
	if (chooses && heap->pids.count)
		return error_usage(error,
				   "-p does not go with --name, --unit, --container or --cgroups\n"
				   "  drop one of the two");
	if (heap->children && !attaches)
		return error_usage(error, "--children goes with -p\n"
					  "  a command's descendants are always traced");
	for (size_t i = 0; i < heap->skip.count; i++) {
		if (!*heap->skip.items[i])
			return error_usage(error, "the pattern of --skip is empty\n"
						  "  give a program's name, or a part of its path");
	}
	if (asks_for_scan(run) && heap->sample_interval)
		return error_usage(error,
				   "%s must know every block, and --sample leaves most out\n"
				   "  drop one of the two",
				   scan_option);
	if (asks_for_scan(run) && heap->no_scan)
		return error_usage(error,
				   "%s asks for the scan that --no-scan leaves out\n"
				   "  drop one of the two",
				   scan_option);
	if (heap->max_pause && !(attaches && asks_for_scan(run)))
		return error_usage(error, "--max-pause limits the scan of a running process\n"
					  "  use it with -p and --scan");
	if (!may_probe && (heap->max_overhead || heap->stack_copy))
		return error_usage(error,
				   "--max-overhead and --stack-copy concern uprobes\n"
				   "  use them with --engine uprobe, or with -p and no --sample");
	return uprobe_check_stack_copy(heap->stack_copy, error);
}

static int find_processes(struct run *run, const struct heap_options *heap, struct error *error)
{
	const struct choice *choice = arguments_of(run->arguments, &choice_group);
	struct target target = { 0 };
	int err;

	if (choice_count(choice)) {
		run->needs.takes_any = true;
		return chosen_processes_find(&run->chosen, choice,
					     run->options->quiet ? NULL : &console_log, error);
	}
	err = process_tree_parse(&target, &heap->pids, error);
	run->chosen.pids = target.pids;
	chosen_processes_name(&run->chosen);
	return err;
}

/* A launched command starts in our own cgroup. */
static int watch_over_processes(struct run *run, struct error *error)
{
	const struct id_list *pids = &run->chosen.pids;
	int err = run->command ? id_list_add(&run->memory_guard.neighbours, getpid()) : 0;

	for (size_t i = 0; !err && i < pids->count; i++) {
		err = id_list_add(&run->memory_guard.neighbours, pids->ids[i]);
		if (!err)
			err = id_list_include(&run->ends.pids, pids->ids[i]);
	}
	return err ? err : memory_guard_admit(&run->memory_guard, error);
}

static int open_heap(struct run *run, struct error *error)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	struct leaks *leaks = run->state;
	int err = check_options(run, heap, error);

	if (!err)
		err = find_processes(run, heap, error);
	if (!err)
		err = watch_over_processes(run, error);
	leaks->list_objects = run->options->verbosity > 0;
	run->needs.processes = true; /* for the memory account */
	return err ? err : open_chosen(run, heap, error);
}

static const struct usage_example examples[] = {
	{ "Fail if a test loses memory.", "--fail-on unreachable -- ./test.sh" },
	{ "Find the stack that makes a running server grow.",
	  "-p $PID --sample 512K --duration 10m" },
	{ "See who allocates the most.", "--measure allocations -- ./program" },
	{ 0 },
};

static const char *const unoffered[] = { "verdict", "by cache", NULL };

const struct monitor heap_monitor = {
	.name = "heap",
	.summary = "find leaks in a program's malloc heap",
	.usage = "(-p PIDS | --name GLOB | -- COMMAND...) [OPTIONS]",
	.groups = { &group, &choice_group },
	.examples = examples,
	.unoffered = unoffered,
	.consumer = &leaks_consumer,
	.open = open_heap,
	.open_another = fall_back_to_uprobes,
};
