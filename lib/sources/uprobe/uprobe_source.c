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
#include "util/proc.h"
#include "util/units.h"

#define MAX_STACK_COPY (63 * KIB) /* a record has 64 */
#define WATERMARK 5
#define CUT_STACKS_THRESHOLD 10 /* percent */

static struct uprobe *uprobe_of(struct source *source)
{
	return container_of(source, struct uprobe, source);
}

static void *as_item(uint32_t pid)
{
	return (void *)(uintptr_t)pid; /* NOLINT(performance-no-int-to-ptr) */
}

static int follow(struct uprobe *uprobe, uint32_t pid)
{
	return hashmap_put(&uprobe->processes, pid, as_item(pid));
}

static int end_spaces(struct uprobe *uprobe, const struct task_record *task, uint32_t serial)
{
	struct event event = {
		.time = task->time,
		.kind = task->change == TASK_EXEC ? EVENT_EXEC : EVENT_EXIT,
		.pid = task->pid,
		.tid = task->tid,
	};
	int err = 0;

	for (enum space_kind kind = 0; kind < SPACE_KINDS && !err; kind++) {
		event.space = space_id(kind, serial);
		if (uprobe->source.origin.spaces & 1U << kind)
			err = sink_take(uprobe->sink, &event);
	}
	if (task->change == TASK_EXIT)
		hashmap_take(&uprobe->processes, task->pid);
	return err;
}

static int take_mapping(struct uprobe *uprobe, const struct task_record *task)
{
	const struct thread *thread = tasks_thread(uprobe->tasks, task->pid, task->tid);

	if (!thread)
		return -ENOMEM;
	return *task->mapping.path != '/' ?
		       0 :
		       files_notice(uprobe, thread->process->mappings, (pid_t)task->pid,
				    task->mapping.start, hashmap_take(&uprobe->execed, task->pid));
}

static int take_task(void *context, const struct task_record *task)
{
	struct uprobe *uprobe = context;
	uint32_t ended;
	int err = tasks_take(uprobe->tasks, task, &ended);

	if (!err && ended)
		err = end_spaces(uprobe, task, ended);
	if (err || task->change == TASK_RENAME)
		return err;
	if (task->change == TASK_MAP)
		return take_mapping(uprobe, task);
	free(hashmap_take(&uprobe->callers, task->tid));
	if (task->change == TASK_EXEC)
		err = hashmap_put(&uprobe->execed, task->pid, as_item(task->pid));
	return err || task->change == TASK_EXIT ? err : follow(uprobe, task->pid);
}

static int take_loss(void *context, const struct evlist_loss *loss)
{
	struct uprobe *uprobe = context;
	struct event gap = { loss->since, EVENT_GAP, .cpu = loss->cpu,
			     .gap = { loss->until, loss->counts[LOSS_MINOR],
				      loss->counts[LOSS_MAJOR] } };

	if (calls_forget_all(uprobe))
		gap.gap.frees = MAX(gap.gap.frees, 1);
	return sink_take(uprobe->sink, &gap);
}

static int scan_mappings(struct uprobe *uprobe, pid_t pid)
{
	const struct thread *thread = tasks_thread(uprobe->tasks, (uint32_t)pid, (uint32_t)pid);

	return thread ? files_notice_all(uprobe, thread->process) : -ENOMEM;
}

static int start(struct source *source, pid_t child, const struct live_view *live UNUSED,
		 struct error *error)
{
	struct uprobe *uprobe = uprobe_of(source);
	const struct id_list *pids = &uprobe->target.pids;
	int err = child ? id_list_add(&uprobe->target.pids, child) : 0;

	uprobe_raise_priority();
	for (size_t i = 0; i < pids->count && !err; i++)
		err = follow(uprobe, (uint32_t)pids->ids[i]);
	if (!err)
		err = probe_events_open(uprobe, error);
	if (!err)
		err = evlist_start(uprobe->evlist, child != 0, error);
	if (!err && !child)
		err = tasks_load(uprobe->tasks, &uprobe->target);
	for (size_t i = 0; i < pids->count && !err && !child; i++)
		err = scan_mappings(uprobe, pids->ids[i]);
	uprobe->overhead.window = clock_now();
	return err;
}

static uint64_t resident_bytes(const struct uprobe *uprobe)
{
	uint64_t total = 0;
	void *pid;

	HASHMAP_FOREACH(pid, &uprobe->processes)
		total += process_resident_bytes((pid_t)(uintptr_t)pid);
	return total;
}

static int report_unread(struct uprobe *uprobe, uint64_t now)
{
	struct event gap = { now, EVENT_GAP, .gap = { now, uprobe->unread } };

	uprobe->unread = 0;
	return gap.gap.allocations ? sink_take(uprobe->sink, &gap) : 0;
}

/* The resident size is read first and delivered last: no block is missing from its own peak. */
static int read_events(struct uprobe *uprobe, bool settle, const struct sink *sink)
{
	struct evlist_handler handler = { calls_take, take_task, take_loss, uprobe };
	bool polls = uprobe->options.wants_rss;
	struct event rss = { .kind = EVENT_RSS, .size = polls ? resident_bytes(uprobe) : 0 };
	int err;

	uprobe->sink = sink;
	rss.time = clock_now();
	err = evlist_drain(uprobe->evlist, settle || polls, &handler);
	if (!err && polls)
		err = sink_take(sink, &rss);
	return err ?: report_unread(uprobe, rss.time);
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
	if (!limit || percent <= limit)
		return;
	log_printf(uprobe->options.warnings,
		   "detaching, since a thread spent about %u%% of its time in our probes\n"
		   "  --max-overhead is %" PRIu64 "%%; the report covers the time until now",
		   percent, limit);
	source->finished = source->incomplete = true;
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
	int err = read_events(uprobe, true, sink);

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
	hashmap_clear(&uprobe->processes, NULL);
	hashmap_clear(&uprobe->execed, NULL);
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

static int describe(struct uprobe *uprobe)
{
	const struct uprobe_options *options = &uprobe->options;
	const struct id_list *pids = &uprobe->target.pids;
	struct origin *origin = &uprobe->source.origin;
	char text[64] = "";

	if (pids->count)
		snprintf(text, sizeof(text), "process %d%s", pids->ids[0],
			 pids->count > 1 ? " and others" : "");
	*origin = (struct origin){
		.tool = "heap",
		.target = options->command ?
				  options->command[0] :
				  stack_table_string(options->stacks, text, strlen(text)),
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_TIMES |
			  ORIGIN_VERDICTS | ORIGIN_RUNTIME_BLOCKS,
		.spaces = 1U << SPACE_HEAP | (unsigned int)options->wants_mmap << SPACE_MMAP,
	};
	origin->traits |= options->wants_rss ? ORIGIN_RSS : 0;
	origin->traits |= options->wants_comms ? ORIGIN_COMMS : 0;
	return origin->target ? 0 : -ENOMEM;
}

static int choose_target(struct uprobe *uprobe, struct error *error)
{
	const struct option_list *pids = uprobe->options.pids;
	int err = 0;

	for (size_t i = 0; i < pids->count && !err; i++)
		err = target_add_pids(&uprobe->target, pids->items[i], error);
	if (!err && id_list_has(&uprobe->target.pids, getpid()))
		return error_usage(error, "process %d is this very tracer", getpid());
	return err ?: describe(uprobe);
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
	err = files_find(uprobe, error) ?: evlist_open(&uprobe->evlist, &evlist, error);
	if (!err)
		uprobe->source.fd = evlist_fd(uprobe->evlist);
	return err;
}

int uprobe_open(struct source **source, const struct uprobe_options *options, struct error *error)
{
	struct uprobe *uprobe;
	int err;

	if (options->stack_copy > MAX_STACK_COPY)
		return error_usage(error, "--stack-copy is at most %s: a perf record holds no more",
				   units_size(MAX_STACK_COPY).text);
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
