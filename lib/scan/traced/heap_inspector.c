// SPDX-License-Identifier: GPL-2.0
/*
 * Learns of processes from the events, and inspects each one at every snapshot, at its exit, and
 * at the end. An inspection finds the blocks that the runtime keeps, and includes a scan if enum
 * scan_demand asks for one then. After a failed scan, evidence is missing until a later scan of
 * that process succeeds.
 */
#include <stdlib.h>

#include "option.h"
#include "process_pause.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"
#include "util/clock.h"

/* A map of freed memory takes a 64th of its heap, and at most this share of --max-memory. */
#define FREED_MAP_SHARE 32

static struct heap_inspector *inspector_of(struct inspector *base)
{
	return container_of(base, struct heap_inspector, base);
}

static bool wants_scans(const struct heap_inspector *inspector)
{
	return inspector->scans.demand != SCAN_NOT_WANTED;
}

static int found(void *context UNUSED, const struct object *object UNUSED)
{
	return 1;
}

bool inspected_has_blocks(const struct heap_inspector *inspector,
			  const struct inspected_process *process)
{
	return inspector->base.live->visit_space(inspector->base.live, process->space, found, NULL);
}

struct event inspected_event(const struct inspected_process *process, enum event_kind kind,
			     uint64_t time)
{
	return (struct event){ .time = time,
			       .kind = (uint8_t)kind,
			       .space = process->space,
			       .pid = (uint32_t)process->pid };
}

static struct inspected_process *add_process(struct heap_inspector *inspector,
					     const struct event *event)
{
	struct inspected_process *process = calloc(1, sizeof(*process));

	if (!process || hashmap_put(&inspector->by_space, event->space, process)) {
		free(process);
		return NULL;
	}
	process->space = event->space;
	process->pid = (pid_t)event->pid;
	process->program = inspector->hooks->program_of(inspector->base.pump->source, event->space);
	TAILQ_INSERT_TAIL(&inspector->processes, process, link);
	return process;
}

static void drop_process(struct heap_inspector *inspector, struct inspected_process *process)
{
	inspector->latest = NULL;
	hashmap_take(&inspector->by_space, process->space);
	TAILQ_REMOVE(&inspector->processes, process, link);
	freed_map_clear(&process->freed_map);
	range_list_release(&process->suspects);
	free(process);
}

static int note_allocation(struct heap_inspector *inspector, const struct event *event)
{
	inspector->scans.allocations += !(event->flags & (EVENT_REPLACES_LAST | EVENT_REMAP));
	if (space_kind_of(event->space) != SPACE_HEAP)
		return 0;
	if (!inspector->latest || inspector->latest->space != event->space)
		inspector->latest = hashmap_get(&inspector->by_space, event->space) ?:
					    add_process(inspector, event);
	if (!inspector->latest)
		return -ENOMEM;
	if (wants_scans(inspector) && event->time > inspector->scans.gap_end)
		freed_map_add(&inspector->latest->freed_map, event->address, event->size,
			      inspector->base.max_memory / FREED_MAP_SHARE);
	return 0;
}

/* The processes so far go as if by an exec, and their failures with them. */
static void restart(struct heap_inspector *inspector)
{
	struct inspected_process *process;

	TAILQ_FOREACH(process, &inspector->processes, link)
		process->exited = process->replaced = process->is_left_out = true;
	inspector->scans.unscanned = inspector->scans.warning_count = 0;
	held_log_discard(&inspector->scans.held);
}

static int take(struct inspector *base, const struct event *event)
{
	struct heap_inspector *inspector = inspector_of(base);
	struct inspected_process *process;

	if (event->kind == EVENT_ALLOC && note_allocation(inspector, event))
		return -ENOMEM;
	if (event->kind == EVENT_GAP) {
		inspector->scans.gap_end = MAX(inspector->scans.gap_end, event->gap.until);
		TAILQ_FOREACH(process, &inspector->processes, link)
			freed_map_clear(&process->freed_map);
	} else if ((event->kind == EVENT_EXIT || event->kind == EVENT_EXEC) &&
		   (process = hashmap_get(&inspector->by_space, event->space))) {
		process->exited = true;
		process->replaced = event->kind == EVENT_EXEC;
	} else if (event->kind == EVENT_RESTART) {
		restart(inspector);
	}
	return 0;
}

static int before_drain(struct inspector *base)
{
	const struct heap_scans *scans = &inspector_of(base)->scans;

	if (scans->stopped)
		process_pause_keep_limit(scans->stopped);
	return scans->freezer ? freezer_serve(scans->freezer) : 0;
}

void inspected_resume_exit(struct heap_inspector *inspector, uint32_t space, pid_t pid)
{
	if (inspector->hooks->resume_exit)
		inspector->hooks->resume_exit(inspector->base.pump->source, space);
	if (inspector->scans.freezer)
		freezer_resume_exit(inspector->scans.freezer, pid);
}

static struct inspected_process *process_of_pid(struct heap_inspector *inspector, pid_t pid)
{
	struct inspected_process *process;

	TAILQ_FOREACH(process, &inspector->processes, link) {
		if (process->pid == pid && !process->exited)
			break;
	}
	return process;
}

/*
 * Under ptrace, the kernel ends the other threads and fixes the status, and only then holds the
 * process for our scan. So neither a thread nor a timer can notice how long that takes.
 */
static bool follow_exit(struct heap_inspector *inspector, const struct inspected_process *process)
{
	if (!inspector->scans.freezer ||
	    freezer_follow_exit(inspector->scans.freezer, process->pid))
		return false;
	inspector->hooks->resume_exit(inspector->base.pump->source, process->space);
	return true;
}

/* Returns false if no process waits at its exit. We do not know one that has never allocated. */
static bool inspect_one_exiting(struct heap_inspector *inspector)
{
	const struct engine_hooks *hooks = inspector->hooks;
	struct exiting_process exiting = { 0 };
	struct inspected_process *process;
	pid_t pid = 0;

	if (!hooks->find_exiting || !hooks->find_exiting(inspector->base.pump->source, &exiting)) {
		exiting = (struct exiting_process){ 0 };
		if (!inspector->scans.freezer ||
		    !freezer_find_exiting(inspector->scans.freezer, &pid, &exiting.tid))
			return false;
	}
	pump_drain(inspector->base.pump, DRAIN_ALL);
	process = pid ? process_of_pid(inspector, pid) :
			hashmap_get(&inspector->by_space, exiting.space);
	if (!process || inspector->base.pump->failure) {
		inspected_resume_exit(inspector, exiting.space, pid);
	} else if (!wants_scans(inspector)) {
		runtime_blocks_inspect(inspector, process);
		process->had_last_inspection = true;
		inspected_resume_exit(inspector, exiting.space, pid);
	} else if (pid || !follow_exit(inspector, process)) {
		process_scan_exiting(inspector, process, exiting.tid);
	}
	return true;
}

/* The loop is bounded, since a script may end processes as fast as we scan them. */
static void inspect_exiting(struct heap_inspector *inspector)
{
	for (size_t turns = inspector->by_space.count + 1; turns && inspect_one_exiting(inspector);)
		turns--;
}

static void reap(struct heap_inspector *inspector, struct inspected_process *process)
{
	bool missed = !process->replaced && !process->had_last_inspection &&
		      inspected_has_blocks(inspector, process);

	if (missed)
		runtime_state_set(inspector, process, MAX(process->runtime_state, RUNTIME_UNREAD));
	if (missed && wants_scans(inspector)) {
		process->unproven = true;
		scan_warn(inspector, process, scan_explain_early_end(inspector, process->pid));
	}
	inspector->scans.unscanned += process->unproven && !process->replaced;
	drop_process(inspector, process);
}

static void poll_processes(struct inspector *base)
{
	struct heap_inspector *inspector = inspector_of(base);
	struct inspected_process *process, *next;
	bool unproven = false, pending = false;

	inspect_exiting(inspector);
	TAILQ_FOREACH_SAFE(process, &inspector->processes, link, next) {
		if (process->exited) {
			reap(inspector, process);
			continue;
		}
		unproven |= process->unproven;
		pending |= !process->had_last_inspection;
	}
	/* A scan reads much more from the files, which takes too long to do again. */
	if (!wants_scans(inspector))
		file_cache_tidy(&inspector->files, clock_now());
	unproven |= inspector->scans.unscanned > 0;
	if (inspector->scans.demand == SCAN_REQUIRED)
		log_set_missing(base->warnings, MISSING_SCAN, unproven);
	else if (inspector->scans.demand == SCAN_BY_DEFAULT)
		log_set_missing(base->warnings, MISSING_DEFAULT_SCAN, unproven || pending);
}

static void inspect_all(struct inspector *base, bool last)
{
	struct heap_inspector *inspector = inspector_of(base);
	bool pauses = inspector->scans.demand == SCAN_REQUIRED ||
		      (inspector->scans.demand == SCAN_BY_DEFAULT && last);
	struct inspected_process *newest, *process;

	for (size_t progress = 0;
	     !base->pump->failure && base->live->prepare_walk(base->live, &progress);)
		pump_drain(base->pump, DRAIN_READY);
	if (!pump_drain(base->pump, DRAIN_ALL))
		inspect_exiting(inspector);
	newest = TAILQ_LAST(&inspector->processes, process_list);
	TAILQ_FOREACH(process, &inspector->processes, link) {
		if (!base->pump->failure && !process->exited && !process->had_last_inspection) {
			if (pauses)
				process_scan_running(inspector, process);
			else
				runtime_blocks_inspect(inspector, process);
			process->had_last_inspection = last && !process->unproven;
		}
		inspect_exiting(inspector);
		if (process == newest)
			break;
	}
	pump_drain(base->pump, DRAIN_ALL);
	poll_processes(base);
	if (last) {
		held_log_pass_on(&inspector->scans.held);
		freezer_free(inspector->scans.freezer);
		inspector->scans.freezer = NULL;
	}
}

static int start(struct inspector *base, pid_t child)
{
	struct heap_inspector *inspector = inspector_of(base);
	struct inspected_process command = { .pid = child,
					     .program = base->pump->source->origin.target };
	struct error why;
	int err;

	inspector->launched = child != 0;
	held_log_init(&inspector->scans.held, scan_failure_log(inspector));
	err = file_cache_init(&inspector->files, base->debug_dirs->items, base->debug_dirs->count);
	if (err || !wants_scans(inspector))
		return err;
	inspector->scans.freezer = freezer_new(child);
	if (!inspector->scans.freezer)
		return -ENOMEM;
	err = child && !inspector->hooks->find_exiting ?
		      freezer_follow(inspector->scans.freezer, child) :
		      0;
	if (err && thread_explain_refusal(child, err, &why))
		scan_warn(inspector, &command, why.text);
	return 0;
}

static void close_inspector(struct inspector *base)
{
	struct heap_inspector *inspector = inspector_of(base);
	struct inspected_process *process, *next;

	freezer_free(inspector->scans.freezer);
	TAILQ_FOREACH_SAFE(process, &inspector->processes, link, next)
		drop_process(inspector, process);
	held_log_discard(&inspector->scans.held);
	hashmap_clear(&inspector->by_space, NULL);
	file_cache_release(&inspector->files);
	free(inspector);
}

int heap_inspector_open(struct inspector **result, const struct engine_hooks *hooks,
			enum scan_demand demand, uint64_t max_pause)
{
	static const struct inspector_ops ops = {
		.start = start,
		.take = take,
		.before_drain = before_drain,
		.poll = poll_processes,
		.inspect = inspect_all,
		.close = close_inspector,
	};
	struct heap_inspector *inspector = calloc(1, sizeof(*inspector));

	if (!inspector)
		return -ENOMEM;
	inspector->base.ops = &ops;
	inspector->hooks = hooks;
	inspector->scans.demand = demand;
	inspector->scans.max_pause = max_pause;
	inspector->scans.announced = demand == SCAN_BY_DEFAULT;
	TAILQ_INIT(&inspector->processes);
	*result = &inspector->base;
	return 0;
}
