/*
 * Learns of processes from the events, and scans each one at every snapshot, at its exit, and at
 * the end. After a failure the evidence is incomplete until a later scan of that process succeeds.
 * enum scan_demand tells how much of this holds for a scan that the user has not asked for.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "option.h"
#include "process_internal.h"
#include "ptrace/thread_regs.h"
#include "util/base.h"

/* Of --max-memory. A map of freed memory takes a 64th of the heap that it describes. */
#define FREED_MAP_SHARE 32
#define MAX_WARNINGS 10
#define MAX_REMARKS 2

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
	range_list_release(&process->suspects);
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

/* The user has not asked for this scan, so its cause takes one line and has no advice. */
static void remark(struct process_target *scan, const struct scanned_process *process,
		   const char *why)
{
	const struct log *notes = scan->scanner->notes;

	if (scan->warning_count < MAX_REMARKS)
		log_printf(notes, "process %d was not fully scanned: %.*s", process->pid,
			   (int)strcspn(why, "\n"), why);
	else if (scan->warning_count == MAX_REMARKS)
		log_printf(notes,
			   "more processes were not fully scanned; --scan gives the reasons");
	scan->warning_count++;
}

/* Each snapshot may fail alike, and so may each of a thousand commands in a script. */
void scan_warn(struct process_target *scan, const struct scanned_process *process, const char *why)
{
	uint64_t hash = hash_bytes(why, strlen(why), process->space);

	if (scan->demand != SCAN_REQUIRED) {
		remark(scan, process, why);
		return;
	}
	if (hash == scan->last_warning || scan->warning_count > MAX_WARNINGS)
		return;
	scan->last_warning = hash;
	if (scan->warning_count++ < MAX_WARNINGS)
		log_missing(scan->scanner->warnings, MISSING_SCAN, "cannot scan process %d: %s",
			    process->pid, why);
	else
		log_missing(scan->scanner->warnings, MISSING_SCAN,
			    "more scans have failed, and go unmentioned");
}

void scan_resume_exit(struct process_target *scan, uint32_t space, pid_t pid)
{
	if (scan->hooks->resume_exit)
		scan->hooks->resume_exit(scan->scanner->source, space);
	if (scan->freezer)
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

/*
 * Under ptrace, the kernel ends the other threads and fixes the status, and only then holds the
 * process for our scan. So neither a thread nor a timer can notice how long that takes.
 */
static bool follow_exit(struct process_target *scan, const struct scanned_process *process)
{
	if (!scan->freezer || freezer_follow_exit(scan->freezer, process->pid))
		return false;
	scan->hooks->resume_exit(scan->scanner->source, process->space);
	return true;
}

/* False if no process waits at its exit. One that has never allocated is not known to us. */
static bool scan_one_exiting(struct process_target *scan)
{
	const struct engine_hooks *hooks = scan->hooks;
	struct exiting_process exiting = { 0 };
	struct scanned_process *process;
	pid_t pid = 0;

	if (!hooks->find_exiting || !hooks->find_exiting(scan->scanner->source, &exiting)) {
		exiting = (struct exiting_process){ 0 };
		if (!scan->freezer || !freezer_find_exiting(scan->freezer, &pid, &exiting.tid))
			return false;
	}
	scanner_drain(scan->scanner, DRAIN_ALL);
	process = pid ? process_of_pid(scan, pid) : hashmap_get(&scan->by_space, exiting.space);
	if (!process || scan->scanner->failure) {
		scan_resume_exit(scan, exiting.space, pid);
	} else if (scan->target.runtime_only) {
		process_scan_runtime(scan, process);
		process->had_last_scan = true;
		scan_resume_exit(scan, exiting.space, pid);
	} else if (pid || !follow_exit(scan, process)) {
		process_scan_exiting(scan, process, exiting.tid);
	}
	return true;
}

/* Bounded, since a script may end processes as fast as we scan them. */
static void scan_exiting(struct process_target *scan)
{
	for (size_t turns = scan->by_space.count + 1; turns && scan_one_exiting(scan);)
		turns--;
}

/* Only the launched command is our child. It stays a zombie until the run loop collects it. */
static const char *explain_early_end(const struct process_target *scan, pid_t pid)
{
	siginfo_t end = { 0 };

	if (!scan->launched && !scan->hooks->find_exiting)
		return "it ended before its scan\n"
		       "  uprobes do not hold it at its exit: end the run first, or use --engine inject";
	waitid(P_PID, (id_t)pid, &end, WEXITED | WNOHANG | WNOWAIT);
	if (!scan->launched)
		return "it ended before its scan, by a signal or without calling exit()\n"
		       "  end the run first, with --duration or a signal to perf-prof";
	if (end.si_code == CLD_KILLED || end.si_code == CLD_DUMPED)
		return "it ended before its scan, by a signal\n"
		       "  end the run first, with --duration; --engine uprobe --scan scans at a crash too";
	if (end.si_code == CLD_EXITED)
		return "it ended before its scan, without calling exit(), as Go programs do\n"
		       "  --engine uprobe --scan scans at every kind of exit";
	return "it ended before its scan, by a signal or without calling exit()\n"
	       "  Go programs and daemon() skip exit(); --engine uprobe --scan scans at every kind of exit";
}

static void reap(struct process_target *scan, struct scanned_process *process)
{
	bool missed =
		!process->replaced && !process->had_last_scan && process_has_blocks(scan, process);

	if (missed)
		process_set_runtime_state(scan, process,
					  MAX(process->runtime_state, RUNTIME_UNREAD));
	if (missed && scan->demand != SCAN_NOT_WANTED) {
		process->unproven = true;
		scan_warn(scan, process, explain_early_end(scan, process->pid));
	}
	scan->unscanned += process->unproven && !process->replaced;
	drop_process(scan, process);
}

static void poll_processes(struct scanner *scanner)
{
	struct process_target *scan = scan_of(scanner);
	struct scanned_process *process, *next;
	bool unproven = false, pending = false;

	scan_exiting(scan);
	TAILQ_FOREACH_SAFE(process, &scan->processes, link, next) {
		if (process->exited) {
			reap(scan, process);
			continue;
		}
		unproven |= process->unproven;
		pending |= !process->had_last_scan;
	}
	unproven |= scan->unscanned > 0;
	if (scan->demand == SCAN_REQUIRED)
		log_set_missing(scanner->warnings, MISSING_SCAN, unproven);
	else if (scan->demand == SCAN_BY_DEFAULT)
		log_set_missing(scanner->warnings, MISSING_DEFAULT_SCAN, unproven || pending);
}

static void scan_all(struct scanner *scanner, bool last)
{
	struct process_target *scan = scan_of(scanner);
	bool pauses = scan->demand == SCAN_REQUIRED || (scan->demand == SCAN_BY_DEFAULT && last);
	struct scanned_process *newest, *process;

	for (size_t progress = 0;
	     !scanner->failure && scanner->live->prepare_walk(scanner->live, &progress);)
		scanner_drain(scanner, DRAIN_READY);
	if (!scanner_drain(scanner, DRAIN_ALL))
		scan_exiting(scan);
	newest = TAILQ_LAST(&scan->processes, process_list);
	TAILQ_FOREACH(process, &scan->processes, link) {
		if (!scanner->failure && !process->exited && !process->had_last_scan) {
			if (pauses)
				process_scan_running(scan, process);
			else
				process_scan_runtime(scan, process);
			process->had_last_scan = last && !process->unproven;
		}
		scan_exiting(scan);
		if (process == newest)
			break;
	}
	scanner_drain(scanner, DRAIN_ALL);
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
	file_cache_release(&scan->files);
	free(scan);
}

int process_target_open(struct scan_target **result, const struct engine_hooks *hooks,
			enum scan_demand demand)
{
	struct process_target *scan = calloc(1, sizeof(*scan));

	if (!scan)
		return -ENOMEM;
	scan->target = (struct scan_target){ start,	     take,     before_drain,
					     poll_processes, scan_all, close_target };
	scan->target.runtime_only = demand == SCAN_NOT_WANTED;
	if (scan->target.runtime_only)
		scan->target.before_drain = NULL;
	scan->hooks = hooks;
	scan->demand = demand;
	scan->announced = demand == SCAN_BY_DEFAULT;
	TAILQ_INIT(&scan->processes);
	*result = &scan->target;
	return 0;
}
