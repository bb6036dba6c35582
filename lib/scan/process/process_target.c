/*
 * The scan as a source. It passes the engine's events on, learns of processes from them, and scans
 * each one at every snapshot, at its exit, and at the end.
 *
 * A scan that cannot be made never ends the run. It is warned of, and the evidence is incomplete
 * until a later scan of that process succeeds.
 */
#include <stdlib.h>
#include <string.h>

#include "process_internal.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"

/* Of --max-memory. A footprint takes a 64th of the heap that it describes. */
#define FREED_MAP_SHARE 32
#define MAX_WARNINGS 10

static struct scan *scan_of(struct source *source)
{
	return container_of(source, struct scan, source);
}

static struct scanned_process *add_process(struct scan *scan, const struct event *event)
{
	struct scanned_process *process = calloc(1, sizeof(*process));

	if (!process || hashmap_put(&scan->by_space, event->space, process)) {
		free(process);
		return NULL;
	}
	process->space = event->space;
	process->pid = (pid_t)event->pid;
	TAILQ_INSERT_TAIL(&scan->processes, process, link);
	return process;
}

static void drop_process(struct scan *scan, struct scanned_process *process)
{
	scan->latest = NULL;
	hashmap_take(&scan->by_space, process->space);
	TAILQ_REMOVE(&scan->processes, process, link);
	freed_map_clear(&process->freed_map);
	free(process->suspects);
	free(process);
}

static int note_allocation(struct scan *scan, const struct event *event)
{
	scan->allocations += !(event->flags & EVENT_REPLACES_LAST);
	if (space_kind_of(event->space) != SPACE_HEAP)
		return 0;
	if (!scan->latest || scan->latest->space != event->space)
		scan->latest =
			hashmap_get(&scan->by_space, event->space) ?: add_process(scan, event);
	if (!scan->latest)
		return -ENOMEM;
	if (event->time > scan->gap_end)
		freed_map_add(&scan->latest->freed_map, event->address, event->size,
			      scan->options.max_memory / FREED_MAP_SHARE);
	return 0;
}

static int tap(void *context, const struct event *event)
{
	struct scan *scan = context;
	struct scanned_process *process;

	if (event->kind == EVENT_ALLOC && note_allocation(scan, event))
		return -ENOMEM;
	if (event->kind == EVENT_GAP) {
		scan->gap_end = MAX(scan->gap_end, event->gap.until);
		TAILQ_FOREACH(process, &scan->processes, link)
			freed_map_clear(&process->freed_map);
	} else if ((event->kind == EVENT_EXIT || event->kind == EVENT_EXEC) &&
		   (process = hashmap_get(&scan->by_space, event->space))) {
		process->exited = true;
		process->replaced = event->kind == EVENT_EXEC;
	}
	return sink_take(scan->sink, event);
}

int scan_pump(struct scan *scan, enum drain how)
{
	if (!scan->failure)
		scan->failure = freezer_serve(scan->freezer);
	if (!scan->failure)
		scan->failure = scan->engine->ops->drain(scan->engine, how,
							 &(struct sink){ tap, scan }, scan->error);
	return scan->failure;
}

/* Each snapshot may fail alike, and so may each of a thousand commands in a script. */
void scan_warn(struct scan *scan, const struct scanned_process *process, const char *why)
{
	uint64_t hash = hash_bytes(why, strlen(why), process->space);

	if (hash == scan->last_warning || scan->warning_count > MAX_WARNINGS)
		return;
	scan->last_warning = hash;
	if (scan->warning_count++ < MAX_WARNINGS)
		log_printf(scan->options.warnings, "cannot scan process %d: %s", process->pid, why);
	else
		log_printf(scan->options.warnings, "more scans have failed, and go unmentioned");
}

void scan_resume_exit(struct scan *scan, uint32_t space, pid_t pid)
{
	if (scan->engine->ops->resume_exit)
		scan->engine->ops->resume_exit(scan->engine, space);
	else
		freezer_resume_exit(scan->freezer, pid);
}

static struct scanned_process *process_of_pid(struct scan *scan, pid_t pid)
{
	struct scanned_process *process;

	TAILQ_FOREACH(process, &scan->processes, link) {
		if (process->pid == pid && !process->exited)
			break;
	}
	return process;
}

/* False if no process waits at its exit. One that has never allocated is not known to us. */
static bool see_one_off(struct scan *scan)
{
	const struct source_ops *hooks = scan->engine->ops;
	struct scanned_process *process;
	uint32_t space = 0;
	pid_t pid = 0, tid;

	if (hooks->find_exiting ? !hooks->find_exiting(scan->engine, &space, &tid) :
				  !freezer_find_exiting(scan->freezer, &pid, &tid))
		return false;
	scan_pump(scan, DRAIN_SETTLED);
	process = hooks->find_exiting ? hashmap_get(&scan->by_space, space) :
					process_of_pid(scan, pid);
	if (process && !scan->failure)
		process_scan_exiting(scan, process, tid);
	else
		scan_resume_exit(scan, space, pid);
	return true;
}

/* Bounded, since a script may end processes as fast as we scan them. */
static void scan_exiting(struct scan *scan)
{
	for (size_t turns = scan->by_space.count + 1; turns && see_one_off(scan);)
		turns--;
}

static void reap(struct scan *scan, struct scanned_process *process)
{
	if (!process->replaced && !process->scanned_at_exit && process_has_blocks(scan, process)) {
		process->unproven = true;
		scan_warn(scan, process,
			  "it ended before its scan\n"
			  "  it crashed or was killed, or we had only attached: end the run first");
	}
	scan->unscanned += process->unproven && !process->replaced;
	drop_process(scan, process);
}

/* Takes stock at the end of a drain. Returns its result. */
static int conclude(struct scan *scan)
{
	struct source *source = &scan->source;
	struct scanned_process *process, *next;
	bool unproven = false;

	TAILQ_FOREACH_SAFE(process, &scan->processes, link, next) {
		if (process->exited)
			reap(scan, process);
		else
			unproven |= process->unproven;
	}
	source->fd = scan->engine->fd;
	source->period = scan->engine->period;
	source->finished = scan->engine->finished;
	source->incomplete = scan->engine->incomplete || scan->unscanned || unproven;
	memcpy(source->status, scan->engine->status, sizeof(source->status));
	return scan->failure;
}

static void scan_all(struct scan *scan)
{
	struct scanned_process *last = TAILQ_LAST(&scan->processes, process_list), *process;

	TAILQ_FOREACH(process, &scan->processes, link) {
		if (!scan->failure && !process->exited && !process->scanned_at_exit) {
			process_scan_running(scan, process);
			process->scanned_at_exit = scan->ending && !process->unproven;
		}
		scan_exiting(scan);
		if (process == last)
			break;
	}
}

static int drain(struct source *source, enum drain how, const struct sink *sink,
		 struct error *error)
{
	struct scan *scan = scan_of(source);

	scan->sink = sink;
	scan->error = error;
	if (!scan_pump(scan, how))
		scan_exiting(scan);
	if (how == DRAIN_INSPECTED) {
		scan_all(scan);
		scan_pump(scan, DRAIN_SETTLED);
	}
	return conclude(scan);
}

static int stop(struct source *source, const struct sink *sink, struct error *error)
{
	struct scan *scan = scan_of(source);
	int err;

	scan->ending = true;
	err = drain(source, DRAIN_INSPECTED, sink, error);
	if (err)
		return err;
	freezer_free(scan->freezer);
	scan->freezer = NULL;
	/* Whatever ends from now on has had its scan. */
	scan->failure = scan->engine->ops->stop(scan->engine, sink, error);
	return conclude(scan);
}

static void prepare_child(struct source *source)
{
	struct source *engine = scan_of(source)->engine;

	if (engine->ops->prepare_child)
		engine->ops->prepare_child(engine);
}

static void follow_command(struct scan *scan, pid_t child)
{
	int err = freezer_follow(scan->freezer, child);
	struct error why;

	if (err && thread_explain_refusal(child, err, &why))
		scan_warn(scan, &(struct scanned_process){ .pid = child }, why.text);
}

static int start(struct source *source, pid_t child, struct error *error)
{
	struct scan *scan = scan_of(source);
	struct source *engine = scan->engine;
	int err;

	engine->origin = source->origin;
	scan->freezer = freezer_new(child);
	if (!scan->freezer)
		return -ENOMEM;
	err = engine->ops->start(engine, child, error);
	if (!err && child && !engine->ops->find_exiting)
		follow_command(scan, child);
	return err ? err : conclude(scan);
}

static int launched(struct source *source, struct error *error)
{
	struct scan *scan = scan_of(source);
	struct source *engine = scan->engine;

	return (engine->ops->launched ? engine->ops->launched(engine, error) : 0) ?: conclude(scan);
}

static void close_source(struct source *source)
{
	struct scan *scan = scan_of(source);
	struct scanned_process *process, *next;

	freezer_free(scan->freezer);
	scan->engine->ops->close(scan->engine);
	TAILQ_FOREACH_SAFE(process, &scan->processes, link, next)
		drop_process(scan, process);
	hashmap_clear(&scan->by_space, NULL);
	free(scan);
}

static const struct source_ops ops = {
	.prepare_child = prepare_child,
	.start = start,
	.launched = launched,
	.drain = drain,
	.stop = stop,
	.close = close_source,
};

int scan_wrap(struct source **source, const struct scan_options *options)
{
	struct scan *scan = calloc(1, sizeof(*scan));

	if (!scan)
		return -ENOMEM;
	scan->engine = *source;
	scan->source = **source;
	scan->source.ops = &ops;
	scan->source.origin.traits |= ORIGIN_SCANS;
	scan->options = *options;
	TAILQ_INIT(&scan->processes);
	*source = &scan->source;
	return 0;
}
