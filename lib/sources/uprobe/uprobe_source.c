/*
 * The uprobe engine as a source.
 *
 * The breakpoints last only as long as our perf events, so they go however we end. A thread that
 * is then inside a call still returns through the kernel, which reports nothing.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "perf/evsel.h"
#include "uprobe_internal.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define MAX_STACK_COPY (63 * KIB) /* a record has 64 */
#define WATERMARK 5
#define ADVICE_THRESHOLD 20 /* percent */
#define CUT_STACKS_THRESHOLD 10 /* percent */

static struct uprobe *uprobe_of(struct source *source)
{
	return container_of(source, struct uprobe, source);
}

static int take_loss(void *context, const struct evlist_loss *loss)
{
	struct uprobe *uprobe = context;
	struct event gap = { .time = loss->since,
			     .kind = EVENT_GAP,
			     .cpu = loss->cpu,
			     .gap = { loss->until, loss->counts[LOSS_MINOR],
				      loss->counts[LOSS_MAJOR] } };

	if (calls_forget_all(uprobe))
		gap.gap.frees = MAX(gap.gap.frees, 1);
	return sink_take(uprobe->sink, &gap);
}

static int start(struct source *source, pid_t child, const struct live_view *live UNUSED,
		 struct error *error)
{
	struct uprobe *uprobe = uprobe_of(source);
	int err = child ? id_list_add(&uprobe->target.pids, child) : processes_add_children(uprobe);

	uprobe_raise_priority();
	if (!err)
		err = probe_events_open(uprobe, error);
	if (!err)
		err = evlist_start(uprobe->evlist, child != 0, error);
	uprobe->overhead.window = clock_now();
	return err ?: processes_start(uprobe, child != 0);
}

static int report_unread(struct uprobe *uprobe, uint64_t now)
{
	struct event gap = { .time = now, .kind = EVENT_GAP, .gap = { now, uprobe->unread } };

	uprobe->unread = 0;
	return gap.gap.allocations ? sink_take(uprobe->sink, &gap) : 0;
}

/* The resident size is read first and delivered last: no block is missing from its own peak. */
static int read_events(struct uprobe *uprobe, bool settle, const struct sink *sink)
{
	struct evlist_handler handler = { calls_take, processes_take_task, take_loss, uprobe };
	bool polls = uprobe->options.wants_rss;
	struct event rss = { .kind = EVENT_RSS,
			     .rss.bytes = polls ? processes_resident_bytes(uprobe) : 0 };
	int err;

	uprobe->sink = sink;
	rss.time = clock_now();
	err = evlist_drain(uprobe->evlist, settle || polls, &handler);
	if (!err && polls)
		err = sink_take(sink, &rss);
	return err ?: processes_describe(uprobe, rss.time) ?: report_unread(uprobe, rss.time);
}

static void watch_overhead(struct uprobe *uprobe)
{
	uint64_t limit = uprobe->options.max_overhead;
	struct source *source = &uprobe->source;
	unsigned int percent;

	if (!overhead_read(&uprobe->overhead, clock_now(), &percent))
		return;
	snprintf(source->status, sizeof(source->status), "overhead %u%% (%s%.1f times slower)",
		 percent, percent >= 90 ? "over " : "", 100.0 / (100 - MIN(percent, 90)));
	if (percent > ADVICE_THRESHOLD && !uprobe->has_advised && uprobe->arch == &arch_x86_64) {
		uprobe->has_advised = true;
		log_printf(
			uprobe->options.notes,
			"uprobes take about %u%% of a thread's time\n"
			"  --engine inject costs far less, and with --sample 512K almost nothing",
			percent);
	}
	if (!limit || percent <= limit)
		return;
	log_missing(uprobe->options.warnings, MISSING_DETACHED,
		    "detaching, since a thread spent about %u%% of its time in our probes\n"
		    "  --max-overhead is %" PRIu64 "%%; the report covers the time until now",
		    percent, limit);
	source->finished = true;
}

static int drain(struct source *source, enum drain how, const struct sink *sink,
		 struct error *error)
{
	struct uprobe *uprobe = uprobe_of(source);
	int err = read_events(uprobe, how != DRAIN_READY, sink);

	if (err == -EMFILE || err == -ENFILE || err == -EACCES)
		return evsel_explain(err, "the probes of a new process", error);
	watch_overhead(uprobe);
	if (!uprobe->options.command)
		source->finished |= target_is_gone(&uprobe->target);
	return err ?: probe_events_open(uprobe, error);
}

/* A probe traps even while its event is disabled, so the target is free only after this. */
static void detach(struct uprobe *uprobe)
{
	evlist_close(uprobe->evlist);
	dynevent_remove(&uprobe->dynevents);
	uprobe->evlist = NULL;
}

/* The trace ends at one instant for every thread and every probe: that of this last drain. */
static int stop(struct source *source, const struct sink *sink, struct error *error UNUSED)
{
	struct uprobe *uprobe = uprobe_of(source);
	int err = read_events(uprobe, true, sink) ?: processes_conclude(uprobe, clock_now());

	detach(uprobe);
	if (100 * uprobe->stacks_cut > CUT_STACKS_THRESHOLD * uprobe->stacks_taken)
		log_printf(uprobe->options.notes,
			   "%" PRIu64 "%% of the stacks end early, since %s of each was copied\n"
			   "  --stack-copy takes up to %s",
			   100 * uprobe->stacks_cut / uprobe->stacks_taken,
			   units_size((int64_t)uprobe->options.stack_copy).text,
			   units_size(MAX_STACK_COPY).text);
	return err;
}

static bool is_resizing(struct source *source, uint32_t space UNUSED, pid_t tid, uint64_t *old)
{
	return calls_is_resizing(uprobe_of(source), (uint32_t)tid, old);
}

static void close_source(struct source *source)
{
	struct uprobe *uprobe = uprobe_of(source);

	detach(uprobe);
	probe_events_release(uprobe);
	files_release(uprobe);
	unwinder_free(uprobe->unwinder);
	hashmap_clear(&uprobe->callers, free);
	hashmap_clear(&uprobe->processes, free);
	tasks_free(uprobe->tasks);
	dsos_free(uprobe->dsos);
	tracefs_close(&uprobe->tracefs);
	target_release(&uprobe->target);
	free(uprobe);
}

const struct engine_hooks uprobe_hooks = { is_resizing };

static const struct source_ops ops = {
	.start = start,
	.drain = drain,
	.stop = stop,
	.close = close_source,
};

static int choose_target(struct uprobe *uprobe, struct error *error)
{
	const struct uprobe_options *options = &uprobe->options;
	struct origin *origin = &uprobe->source.origin;
	char text[64];
	int err = process_tree_parse(&uprobe->target, options->pids, text, error);

	if (err)
		return err;
	*origin = (struct origin){
		.tool = "heap",
		.target = options->command ?
				  options->command[0] :
				  stack_table_string(options->stacks, text, strlen(text)),
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_TIMES |
			  ORIGIN_VERDICTS | ORIGIN_RUNTIME_BLOCKS | ORIGIN_PROCESSES,
		.spaces = 1U << SPACE_HEAP | (unsigned int)options->wants_mmap << SPACE_MMAP,
	};
	origin->traits |= options->wants_rss ? ORIGIN_RSS : 0;
	origin->traits |= options->wants_comms ? ORIGIN_COMMS : 0;
	return origin->target ? 0 : -ENOMEM;
}

static int prepare(struct uprobe *uprobe, struct error *error)
{
	const struct uprobe_options *options = &uprobe->options;
	struct debug_places places = { options->debug_dirs->items, options->debug_dirs->count };
	struct evlist_options evlist = {
		.target = &uprobe->target,
		.ring_bytes_wanted = USER_RING_BYTES,
		.watermark = WATERMARK,
		.tasks = true,
		.uprobes = true,
		.mappings = true,
		.notes = options->warnings,
	};
	int err = choose_target(uprobe, error);

	if (!err)
		err = tracefs_open(&uprobe->tracefs, error);
	if (!err)
		err = uprobe_check_support(&uprobe->tracefs, error);
	if (err)
		return err;
	dynevent_init(&uprobe->dynevents, &uprobe->tracefs);
	uprobe->plan_options = (struct probe_plan_options){ places, options->wants_mmap };
	uprobe->dsos = dsos_new(places.dirs, places.dir_count, options->warnings);
	uprobe->tasks = tasks_new(options->stacks, uprobe->dsos);
	uprobe->unwinder = unwinder_new(uprobe->arch);
	if (!uprobe->dsos || !uprobe->tasks || !uprobe->unwinder)
		return -ENOMEM;
	dsos_want_load_names(uprobe->dsos);
	err = files_find(uprobe, error) ?: evlist_open(&uprobe->evlist, &evlist, error);
	if (!err)
		uprobe->source.fd = evlist_fd(uprobe->evlist);
	return err;
}

int uprobe_check_stack_copy(uint64_t size, struct error *error)
{
	if (size <= MAX_STACK_COPY)
		return 0;
	return error_usage(error, "--stack-copy is at most %s: a perf record holds no more",
			   units_size(MAX_STACK_COPY).text);
}

int uprobe_open(struct source **source, const struct uprobe_options *options, struct error *error)
{
	struct uprobe *uprobe;
	int err;

	uprobe = calloc(1, sizeof(*uprobe));
	if (!uprobe)
		return -ENOMEM;
	uprobe->source = (struct source){ .ops = &ops, .period = USER_DRAIN_PERIOD };
	uprobe->options = *options;
	uprobe->options.stack_copy = roundup(options->stack_copy ?: USER_STACK_COPY, 8);
	uprobe->arch = arch_native();
	uprobe->tracefs.fd = -1;
	err = prepare(uprobe, error);
	if (err)
		close_source(&uprobe->source);
	else
		*source = &uprobe->source;
	return err;
}
