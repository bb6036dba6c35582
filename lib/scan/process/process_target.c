/*
 * Learns of processes from the events, and scans each one at every snapshot, at its exit, and at
 * the end. After a failure the evidence is incomplete until a later scan of that process succeeds.
 */
#include <stdlib.h>
#include <string.h>

#include "option.h"
#include "process_internal.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"

/* Of --max-memory. A map of freed memory takes a 64th of the heap that it describes. */
#define FREED_MAP_SHARE 32
#define MAX_WARNINGS 10

static struct process_target *scan_of(const struct scanner *scanner)
{
	return container_of(scanner->target, struct process_target, target);
}

static struct scanned_process *add_process(struct process_target *scan, const struct event *event)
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

static void drop_process(struct process_target *scan, struct scanned_process *process)
{
	scan->latest = NULL;
	hashmap_take(&scan->by_space, process->space);
	TAILQ_REMOVE(&scan->processes, process, link);
	freed_map_clear(&process->freed_map);
	free(process->suspects);
	free(process);
}

static int note_allocation(struct process_target *scan, const struct event *event)
{
	scan->allocations += !(event->flags & (EVENT_REPLACES_LAST | EVENT_REMAP));
	if (space_kind_of(event->space) != SPACE_HEAP)
		return 0;
	if (!scan->latest || scan->latest->space != event->space)
		scan->latest =
			hashmap_get(&scan->by_space, event->space) ?: add_process(scan, event);
	if (!scan->latest)
		return -ENOMEM;
	if (!scan->target.runtime_only && event->time > scan->gap_end)
		freed_map_add(&scan->latest->freed_map, event->address, event->size,
			      scan->scanner->max_memory / FREED_MAP_SHARE);
	return 0;
}

static int take(struct scanner *scanner, const struct event *event)
{
	struct process_target *scan = scan_of(scanner);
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
	return 0;
}

static int before_drain(struct scanner *scanner)
{
	return freezer_serve(scan_of(scanner)->freezer);
}

/* Each snapshot may fail alike, and so may each of a thousand commands in a script. */
void scan_warn(struct process_target *scan, const struct scanned_process *process, const char *why)
{
	uint64_t hash = hash_bytes(why, strlen(why), process->space);

	if (hash == scan->last_warning || scan->warning_count > MAX_WARNINGS)
		return;
	scan->last_warning = hash;
	if (scan->warning_count++ < MAX_WARNINGS)
		log_printf(scan->scanner->warnings, "cannot scan process %d: %s", process->pid,
			   why);
	else
		log_printf(scan->scanner->warnings, "more scans have failed, and go unmentioned");
}

void scan_resume_exit(struct process_target *scan, uint32_t space, pid_t pid)
{
	if (scan->hooks->resume_exit)
		scan->hooks->resume_exit(scan->scanner->source, space);
	else
		freezer_resume_exit(scan->freezer, pid);
}

static struct scanned_process *process_of_pid(struct process_target *scan, pid_t pid)
{
	struct scanned_process *process;

	TAILQ_FOREACH(process, &scan->processes, link) {
		if (process->pid == pid && !process->exited)
			break;
	}
	return process;
}

/* False if no process waits at its exit. One that has never allocated is not known to us. */
static bool scan_one_exiting(struct process_target *scan)
{
	const struct engine_hooks *hooks = scan->hooks;
	struct scanned_process *process;
	uint32_t space = 0;
	pid_t pid = 0, tid;

	if (hooks->find_exiting ?
		    !hooks->find_exiting(scan->scanner->source, &space, &tid) :
		    !scan->freezer || !freezer_find_exiting(scan->freezer, &pid, &tid))
		return false;
	scanner_drain(scan->scanner, DRAIN_SETTLED);
	process = hooks->find_exiting ? hashmap_get(&scan->by_space, space) :
					process_of_pid(scan, pid);
	if (process && !scan->scanner->failure && !scan->target.runtime_only) {
		process_scan_exiting(scan, process, tid);
		return true;
	}
	if (process && !scan->scanner->failure) {
		process_scan_runtime(scan, process);
		process->had_last_scan = true;
	}
	scan_resume_exit(scan, space, pid);
	return true;
}

/* Bounded, since a script may end processes as fast as we scan them. */
static void scan_exiting(struct process_target *scan)
{
	for (size_t turns = scan->by_space.count + 1; turns && scan_one_exiting(scan);)
		turns--;
}

static void reap(struct process_target *scan, struct scanned_process *process)
{
	bool missed =
		!process->replaced && !process->had_last_scan && process_has_blocks(scan, process);

	if (missed && scan->target.runtime_only) {
		scan->target.runtime_unread = true;
	} else if (missed) {
		process->unproven = true;
		scan_warn(scan, process,
			  "it ended before its scan\n"
			  "  it crashed or was killed, or we had only attached: end the run first");
	}
	scan->unscanned += process->unproven && !process->replaced;
	drop_process(scan, process);
}

static void poll_processes(struct scanner *scanner)
{
	struct process_target *scan = scan_of(scanner);
	struct scanned_process *process, *next;
	bool unproven = false;

	scan_exiting(scan);
	TAILQ_FOREACH_SAFE(process, &scan->processes, link, next) {
		if (process->exited)
			reap(scan, process);
		else
			unproven |= process->unproven;
	}
	scan->target.incomplete = scan->unscanned || unproven;
}

static void scan_all(struct scanner *scanner, bool last)
{
	struct process_target *scan = scan_of(scanner);
	struct scanned_process *newest, *process;

	if (!scanner_drain(scanner, DRAIN_SETTLED))
		scan_exiting(scan);
	newest = TAILQ_LAST(&scan->processes, process_list);
	TAILQ_FOREACH(process, &scan->processes, link) {
		if (!scanner->failure && !process->exited && !process->had_last_scan) {
			if (scan->target.runtime_only)
				process_scan_runtime(scan, process);
			else
				process_scan_running(scan, process);
			process->had_last_scan = last && !process->unproven;
		}
		scan_exiting(scan);
		if (process == newest)
			break;
	}
	scanner_drain(scanner, DRAIN_SETTLED);
	poll_processes(scanner);
	if (last) {
		freezer_free(scan->freezer);
		scan->freezer = NULL;
	}
}

static int start(struct scanner *scanner, pid_t child)
{
	struct process_target *scan = scan_of(scanner);
	struct error why;
	int err;

	scan->scanner = scanner;
	scan->launched = child != 0;
	err = file_cache_init(&scan->files, scanner->debug_dirs->items, scanner->debug_dirs->count);
	if (err || scan->target.runtime_only)
		return err;
	scan->freezer = freezer_new(child);
	if (!scan->freezer)
		return -ENOMEM;
	err = child && !scan->hooks->find_exiting ? freezer_follow(scan->freezer, child) : 0;
	if (err && thread_explain_refusal(child, err, &why))
		scan_warn(scan, &(struct scanned_process){ .pid = child }, why.text);
	return 0;
}

static void close_target(struct scan_target *target)
{
	struct process_target *scan = container_of(target, struct process_target, target);
	struct scanned_process *process, *next;

	freezer_free(scan->freezer);
	TAILQ_FOREACH_SAFE(process, &scan->processes, link, next)
		drop_process(scan, process);
	hashmap_clear(&scan->by_space, NULL);
	hashmap_clear(&scan->suppressed, NULL);
	file_cache_release(&scan->files);
	free(scan);
}

int process_target_open(struct scan_target **result, const struct engine_hooks *hooks)
{
	struct process_target *scan = calloc(1, sizeof(*scan));

	if (!scan)
		return -ENOMEM;
	scan->target = (struct scan_target){ start,	     take,     before_drain,
					     poll_processes, scan_all, close_target };
	scan->hooks = hooks;
	TAILQ_INIT(&scan->processes);
	*result = &scan->target;
	return 0;
}

int runtime_target_open(struct scan_target **result, const struct engine_hooks *hooks)
{
	int err = process_target_open(result, hooks);

	if (!err) {
		(*result)->runtime_only = true;
		(*result)->before_drain = NULL;
	}
	return err;
}
