// SPDX-License-Identifier: GPL-2.0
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

#define MAX_STACK_COPY (63 * KIB) /* a perf record holds at most 64 KB */
#define WATERMARK 5
#define ADVICE_THRESHOLD 20 /* percent */
#define CUT_STACKS_THRESHOLD 10 /* percent */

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
	struct heap_source *heap = &uprobe->heap;
	int err;

	if (child)
		err = id_list_add(&heap->target.pids, child);
	else
		err = heap_take_children(heap, NULL,
					 heap->options.children ? files_add_child : NULL);
	tracer_raise_priority();
	if (err >= 0)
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
static int read_events(struct uprobe *uprobe, bool flush, const struct sink *sink)
{
	struct evlist_handler handler = { calls_take, processes_take_task, take_loss, uprobe };
	bool polls = uprobe->heap.options.wants_rss;
	struct event rss = { .kind = EVENT_RSS,
			     .rss.bytes = polls ? processes_resident_bytes(uprobe) : 0 };
	int err;

	uprobe->sink = sink;
	rss.time = clock_now();
	err = evlist_drain(uprobe->evlist, flush || polls, &handler);
	if (!err && polls)
		err = sink_take(sink, &rss);
	if (!err)
		err = processes_describe(uprobe, rss.time);
	return err ? err : report_unread(uprobe, rss.time);
}

static void watch_overhead(struct uprobe *uprobe)
{
	uint64_t limit = uprobe->heap.options.max_overhead;
	struct source *source = &uprobe->heap.source;
	unsigned int percent;

	if (!overhead_read(&uprobe->overhead, clock_now(), &percent))
		return;
	snprintf(source->status, sizeof(source->status), "overhead %u%% (%s%.1f times slower)",
		 percent, percent >= 90 ? "over " : "", 100.0 / (100 - MIN(percent, 90)));
	if (percent > ADVICE_THRESHOLD && !uprobe->has_advised && uprobe->arch == &arch_x86_64) {
		uprobe->has_advised = true;
		log_printf(
			uprobe->heap.options.notes,
			"uprobes take about %u%% of a thread's time\n"
			"  --engine inject costs far less, and with --sample 512K almost nothing",
			percent);
	}
	if (!limit || percent <= limit)
		return;
	log_missing(uprobe->heap.options.warnings, MISSING_DETACHED,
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
	if (!uprobe->heap.options.command)
		source->finished |= target_is_gone(&uprobe->heap.target);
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
	int err = read_events(uprobe, true, sink);

	if (!err)
		err = processes_conclude(uprobe, clock_now());
	detach(uprobe);
	if (100 * uprobe->stacks_cut > CUT_STACKS_THRESHOLD * uprobe->stacks_taken)
		log_printf(uprobe->heap.options.notes,
			   "%" PRIu64 "%% of the stacks end early, since %s of each was copied\n"
			   "  --stack-copy takes up to %s",
			   100 * uprobe->stacks_cut / uprobe->stacks_taken,
			   units_size((int64_t)uprobe->heap.options.stack_copy).text,
			   units_size(MAX_STACK_COPY).text);
	return err;
}

static void close_source(struct source *source)
{
	struct uprobe *uprobe = uprobe_of(source);

	detach(uprobe);
	probe_events_release(uprobe);
	unwinder_free(uprobe->unwinder);
	hashmap_clear(&uprobe->callers, free);
	for (struct traced_process *process; (process = heap_first_process(&uprobe->heap));)
		heap_remove_process(&uprobe->heap, process);
	tasks_free(uprobe->tasks);
	tracefs_close(&uprobe->tracefs);
	heap_source_free(&uprobe->heap);
}

const struct engine_hooks uprobe_hooks = { calls_is_resizing, heap_program_of };

static int prepare(struct heap_source *heap, struct error *error)
{
	struct uprobe *uprobe = uprobe_of(&heap->source);
	struct engine_options *options = &heap->options;
	struct debug_places places = { options->debug_dirs->items, options->debug_dirs->count };
	struct evlist_options evlist = {
		.target = &uprobe->heap.target,
		.ring_bytes_wanted = USER_RING_BYTES,
		.watermark = WATERMARK,
		.tasks = true,
		.uprobes = true,
		.mappings = true,
		.notes = options->warnings,
	};
	int err;

	heap->source.period = USER_DRAIN_PERIOD;
	options->stack_copy =
		roundup(options->stack_copy ? options->stack_copy : USER_STACK_COPY, 8);
	uprobe->arch = arch_native();
	uprobe->tracefs.fd = -1;
	err = tracefs_open(&uprobe->tracefs, error);
	if (!err)
		err = uprobe_check_support(&uprobe->tracefs, error);
	if (err)
		return err;
	dynevent_init(&uprobe->dynevents, &uprobe->tracefs);
	uprobe->plan_options = (struct probe_plan_options){ places, options->wants_mmap };
	heap->plans = (struct plan_cache){ &probe_plan_type, &uprobe->plan_options };
	uprobe->tasks = tasks_new(options->stacks, uprobe->heap.dsos);
	uprobe->unwinder = unwinder_new(uprobe->arch);
	if (!uprobe->tasks || !uprobe->unwinder)
		return -ENOMEM;
	err = files_find(uprobe, error);
	if (!err)
		err = evlist_open(&uprobe->evlist, &evlist, error);
	if (!err)
		uprobe->heap.source.fd = evlist_fd(uprobe->evlist);
	return err;
}

static const struct engine_type engine = {
	.size = sizeof(struct uprobe),
	.prepare = prepare,
	.ops.start = start,
	.ops.drain = drain,
	.ops.stop = stop,
	.ops.close = close_source,
};

int uprobe_check_stack_copy(uint64_t size, struct error *error)
{
	if (size <= MAX_STACK_COPY)
		return 0;
	return error_usage(error, "--stack-copy is at most %s: a perf record holds no more",
			   units_size(MAX_STACK_COPY).text);
}

int uprobe_open(struct source **source, const struct engine_options *options, struct error *error)
{
	return heap_source_open(source, &engine, options, error);
}
