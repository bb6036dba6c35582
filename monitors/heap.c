/* The heap monitor: what a process has from malloc. It picks the engine, which does the work. */
#include "leaks/leaks.h"
#include "scan/process/process_target.h"
#include "sources/inject/inject_source.h"
#include "sources/preload/preflight.h"
#include "sources/uprobe/uprobe_source.h"

enum engine {
	ENGINE_PRELOAD,
	ENGINE_UPROBE,
	ENGINE_INJECT,
	ENGINES,
	ENGINE_UNSET = ENGINES,
};

struct heap_options {
	enum engine engine;
	struct option_list pids;
	uint64_t sample_interval;
	uint64_t max_overhead, stack_copy;
	bool children, mmap, scan;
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
	{ "engine", 0, OPTION_CHOICE, FIELD(engine), .help = "how to see the allocator's calls",
	  .choices = engine_names },
	{ "sample", 0, OPTION_SIZE, FIELD(sample_interval), "SIZE",
	  "record one allocation in about this many bytes, and estimate", .min = 1 },
	{ "mmap", 0, OPTION_FLAG, FIELD(mmap), .help = "also trace anonymous mappings" },
	{ "scan", 0, OPTION_FLAG, FIELD(scan),
	  .help = "prove leaks: pause the target, and look for pointers" },
	{ "max-overhead", 0, OPTION_PERCENT, FIELD(max_overhead), "PERCENT",
	  "detach once uprobes take this share of a thread's time", .min = 1 },
	{ "stack-copy", 0, OPTION_SIZE, FIELD(stack_copy), "SIZE",
	  "how much stack uprobes copy for unwinding (8K)", .min = 256 },
	{ 0 },
};

static const struct heap_options defaults = { .engine = ENGINE_UNSET };
static const struct option_group group = { "What to trace", specs, sizeof(defaults), &defaults };

static struct preload_options agent_options(struct run *run)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);

	return (struct preload_options){
		.command = run->command,
		.debug_dirs = &run->needs.debug_dirs,
		.stacks = run->stacks,
		.warnings = run->warnings,
		.sample_interval = heap->sample_interval,
		.wants_mmap = heap->mmap,
		.wants_rss = run->needs.rss,
		.wants_comms = run->needs.comms,
		.wants_scan = heap->scan,
		.waits_at_exit = !heap->sample_interval,
	};
}

static int open_preload(struct run *run, struct error *error)
{
	struct preload_options options = agent_options(run);

	if (!run->command)
		return error_usage(error,
				   "a library can be preloaded only into a command that we launch\n"
				   "  -p takes --engine inject or --engine uprobe");
	return preload_open(&run->source, &options, error);
}

static int open_inject(struct run *run, struct error *error)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	struct inject_options options = { agent_options(run), &heap->pids, run->notes,
					  heap->children };

	return inject_open(&run->source, &options, error);
}

static int open_uprobe(struct run *run, struct error *error)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	struct uprobe_options options = {
		.command = run->command,
		.pids = &heap->pids,
		.debug_dirs = &run->needs.debug_dirs,
		.stacks = run->stacks,
		.notes = run->notes,
		.warnings = run->warnings,
		.stack_copy = heap->stack_copy,
		.max_overhead = heap->max_overhead,
		.children = heap->children,
		.wants_processes = run->needs.processes,
		.wants_mmap = heap->mmap,
		.wants_rss = run->needs.rss,
		.wants_comms = run->needs.comms,
	};
	int err;

	if (heap->sample_interval)
		return error_usage(
			error, "--sample would save nothing with uprobes: every call must trap\n"
			       "  --engine inject samples a running process");
	err = run->command ? 0 : inject_remove_leftovers(&heap->pids, heap->children, error);
	return err ?: uprobe_open(&run->source, &options, error);
}

static const struct {
	const struct engine_hooks *hooks;
	int (*open)(struct run *run, struct error *error);
} engines[ENGINES] = {
	[ENGINE_PRELOAD] = { &preload_hooks, open_preload },
	[ENGINE_UPROBE] = { &uprobe_hooks, open_uprobe },
	[ENGINE_INJECT] = { &preload_hooks, open_inject },
};

static int open_scan(struct run *run, const struct engine_hooks *hooks)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);

	if (heap->scan)
		return process_target_open(&run->scanner.target, hooks, SCAN_REQUIRED);
	if (heap->sample_interval)
		return 0;
	return process_target_open(&run->scanner.target, hooks, SCAN_NOT_WANTED);
}

static enum engine choose_engine(const struct run *run, const struct heap_options *heap)
{
	if (heap->engine != ENGINE_UNSET)
		return heap->engine;
	if (!run->command)
		return heap->sample_interval ? ENGINE_INJECT : ENGINE_UPROBE;
	return preflight_refusal(run->command[0]) ? ENGINE_INJECT : ENGINE_PRELOAD;
}

/* The library may yet trace part of a command that injection declines. */
static int open_engine(struct run *run, const struct heap_options *heap, enum engine engine,
		       struct error *error)
{
	int err = engines[engine].open(run, error);
	struct error second;

	if (!err || heap->engine != ENGINE_UNSET || engine != ENGINE_INJECT || !run->command)
		return err;
	/* Where there is no such engine, the better message is why the library will not do. */
	if (err == -ENOSYS)
		return open_preload(run, error);
	return open_preload(run, &second) ? err : 0;
}

static int open_heap(struct run *run, struct error *error)
{
	const struct heap_options *heap = arguments_of(run->arguments, &group);
	struct leaks *leaks = run->state;
	enum engine engine = choose_engine(run, heap);
	bool attaches = heap->pids.count > 0;

	if (attaches == (run->command != NULL))
		return error_usage(error,
				   "heap traces either a command or running processes\n"
				   "  perf-prof heap -- ./program, or perf-prof heap -p PID");
	if (heap->children && !attaches)
		return error_usage(error, "--children goes with -p\n"
					  "  a command's descendants are always traced");
	if (heap->scan && heap->sample_interval)
		return error_usage(error,
				   "--scan must know every block, and --sample leaves most out\n"
				   "  drop one of the two");
	if (engine != ENGINE_UPROBE && (heap->max_overhead || heap->stack_copy))
		return error_usage(error,
				   "--max-overhead and --stack-copy concern uprobes\n"
				   "  use them with --engine uprobe, or with -p and no --sample");
	leaks->list_objects = run->options->verbosity > 0;
	run->needs.processes = true; /* for the memory account */
	return open_engine(run, heap, engine, error) ?: open_scan(run, engines[engine].hooks);
}

const struct monitor heap_monitor = {
	.name = "heap",
	.summary = "find leaks in a program's malloc heap",
	.usage = "(-p PIDS | -- COMMAND...) [OPTIONS]",
	.groups = { &group },
	.consumer = &leaks_consumer,
	.open = open_heap,
};
