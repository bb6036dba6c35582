/*
 * One scan of one process. A pass stops it, brings the live objects up to that instant, copies it,
 * and lets it go; the copy is marked afterwards. A block of a process that runs on gets its verdict
 * only if two passes find it lost, since a pointer may be on its way through the kernel.
 */
#include <stdlib.h>
#include <string.h>

#include "process_internal.h"
#include "process_roots.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/proc.h"
#include "util/units.h"

#define BETWEEN_PASSES (100 * MILLISECOND)
/* A thread that is inside realloc() gets this many chances to leave it. */
#define RESIZE_TRIES 8
#define RESIZE_WAIT MILLISECOND
/* How often the buffer is made again for a process that outgrows it. */
#define GROWTH_TRIES 3
#define GROWTH_ROOM (64 * MIB)
/* For the forecast of the pause. */
#define COPY_BYTES_PER_MICROSECOND (5 * KIB)
#define STOP_TIME MILLISECOND
/* The exit of a smaller process is over too soon to be worth a remark. */
#define NOTABLE_SIZE (64 * MIB)

struct scan_pass {
	struct process_target *scan;
	struct scanned_process *process;
	bool exiting;
	pid_t exiting_tid; /* the thread that has called exit(); or 0 */
	pid_t tid; /* any that is alive */

	struct memory_snapshot copy;
	size_t buffer_size;
	struct freed_map freed_map;
	struct block *blocks;
	size_t block_count, block_capacity, uncertain;
	bool resizing;
	uint64_t time, pause;
	struct error why;
};

static int found(void *context UNUSED, const struct object *object UNUSED)
{
	return 1;
}

bool process_has_blocks(struct process_target *scan, const struct scanned_process *process)
{
	return scan->scanner->live->visit_space(scan->scanner->live, process->space, found, NULL);
}

static int reserve(void *data)
{
	struct scan_pass *pass = data;

	return memory_snapshot_reserve(&pass->copy, pass->buffer_size);
}

static int mark(void *data)
{
	struct scan_pass *pass = data;

	return roots_mark(&pass->copy, pass->blocks, pass->block_count, &pass->freed_map);
}

static int read_regions(void *context, pid_t tid)
{
	int err = memory_snapshot_read_regions(context, tid);

	return err == -ESRCH ? 0 : err ?: 1;
}

/* What is in use, and what a scan takes besides its copy. Any live object may be this process's. */
static uint64_t other_memory(struct process_target *scan, const struct scanned_process *process)
{
	uint64_t memory = freed_map_memory(&process->freed_map);
	struct live_stats stats = scan->scanner->live->stats(scan->scanner->live);

	TAILQ_FOREACH(process, &scan->processes, link)
		memory += freed_map_memory(&process->freed_map) +
			  process->suspect_count * sizeof(struct block);
	return memory + stats.object_memory + stats.early_free_memory +
	       stats.counts.live * (2 * sizeof(struct block) + MARKER_BYTES_PER_BLOCK);
}

static void announce(struct scan_pass *pass)
{
	struct process_target *scan = pass->scan;
	uint64_t size = pass->copy.written;

	if (scan->announced && !scan->scanner->verbose &&
	    (size < 2 * pass->process->announced || (pass->exiting && size < NOTABLE_SIZE)))
		return;
	scan->announced = true;
	pass->process->announced = size;
	log_printf(
		scan->scanner->notes,
		"scanning process %d%s: expect a pause of about %s%s, and %s of memory for a copy",
		pass->process->pid, pass->exiting ? " at its exit" : "",
		units_time(STOP_TIME + size / COPY_BYTES_PER_MICROSECOND * MICROSECOND).text,
		pass->exiting ? " or more" : " once or twice", units_size((int64_t)size).text);
}

static int explain_refusal(struct scan_pass *pass, int err)
{
	return err == -ESRCH || err == -ENOMEM ?
		       err :
		       thread_explain_refusal(pass->process->pid, err, &pass->why);
}

/* Has the buffer ready before the pause, in which faulting it in would take most of the time. */
static int prepare(struct scan_pass *pass, uint64_t least_size)
{
	uint64_t cap = pass->scan->scanner->max_memory;
	uint64_t others = other_memory(pass->scan, pass->process), size;
	int err = threads_visit(pass->process->pid, read_regions, &pass->copy);

	if (err <= 0)
		return explain_refusal(pass, err ?: -ESRCH);
	size = MAX(pass->copy.written, least_size);
	if (others + size > cap)
		return error_set(&pass->why, -ENOSPC,
				 "that would take %s of memory, and the cap is %s\n"
				 "  raise --max-memory",
				 units_size((int64_t)(others + size)).text,
				 units_size((int64_t)cap).text);
	announce(pass);
	pass->buffer_size = MIN(2 * size + GROWTH_ROOM, cap - others);
	return scanner_run_job(pass->scan->scanner, reserve, pass);
}

static int read_thread(void *context, pid_t tid)
{
	struct scan_pass *pass = context;
	struct memory_snapshot *copy = &pass->copy;
	struct thread_regs *registers =
		ARRAY_APPEND(copy->threads, copy->thread_count, copy->thread_capacity);
	int err = registers ? thread_read_registers(tid, registers) : -ENOMEM;
	uint64_t old = 0;

	if (err)
		return err;
	pass->tid = tid;
	/* No vector lives across the call of exit(), and the last block often lingers in one. */
	if (tid == pass->exiting_tid)
		registers->size = registers->general_size;
	pass->resizing |= pass->scan->hooks->is_resizing(pass->scan->scanner->source,
							 pass->process->space, tid, &old);
	return memory_snapshot_add_word(copy, old);
}

/* Fails with -EAGAIN if it `may_retry`, and another moment would be better. */
static int copy_frozen(struct scan_pass *pass, bool may_retry)
{
	struct process_target *scan = pass->scan;
	int err = scanner_drain(scan->scanner, DRAIN_SETTLED);

	pass->time = clock_now();
	pass->resizing = false;
	memory_snapshot_restart(&pass->copy);
	if (!err && pass->process->exited)
		err = -ESRCH;
	if (!err)
		err = freezer_visit_threads(scan->freezer, pass->process->pid, read_thread, pass);
	if (!err && pass->resizing && may_retry)
		err = -EAGAIN;
	if (!err)
		err = memory_snapshot_read_regions(&pass->copy, pass->tid);
	return err ? err : memory_snapshot_take(&pass->copy, pass->tid);
}

static int pause_and_copy(struct scan_pass *pass)
{
	struct process_target *scan = pass->scan;
	pid_t pid = pass->process->pid;

	for (int tries = 1;; tries++) {
		uint64_t began;
		int err;

		/* This keeps the pause short, and us from a stranger who has been given the pid. */
		if (scanner_drain(scan->scanner, DRAIN_SETTLED) || pass->process->exited)
			return scan->scanner->failure ?: -ESRCH;
		began = clock_now();
		err = freezer_freeze(scan->freezer, pid);
		err = err ? explain_refusal(pass, err) : copy_frozen(pass, tries < RESIZE_TRIES);
		freezer_thaw(scan->freezer, pid);
		pass->process->resumed = clock_now();
		pass->pause = pass->process->resumed - began;
		if (err != -EAGAIN || tries == RESIZE_TRIES)
			return err;
		scanner_wait(scan->scanner, clock_now() + RESIZE_WAIT, -1);
	}
}

static int take_copy(struct scan_pass *pass)
{
	int err = pass->copy.buffer ? pause_and_copy(pass) : -ENOBUFS;

	for (int tries = 0; err == -ENOBUFS && tries < GROWTH_TRIES; tries++)
		err = prepare(pass, pass->buffer_size + 1) ?: pause_and_copy(pass);
	return err;
}

/* An uncertain block is a root. So are two that overlap, since one of them cannot be live. */
static int add_block(void *context, const struct object *object)
{
	struct scan_pass *pass = context;
	struct block *last = pass->block_count ? &pass->blocks[pass->block_count - 1] : NULL;

	pass->uncertain += object->uncertainty != UNCERTAINTY_NONE;
	if (object->address + object->size < object->address)
		return 0;
	if (last && object->address < last->address + last->size) {
		last->size = MAX(last->size, object->address + object->size - last->address);
		last->reachability = REACHABLE;
		return 0;
	}
	last = ARRAY_APPEND(pass->blocks, pass->block_count, pass->block_capacity);
	if (!last)
		return -ENOMEM;
	*last = (struct block){ object->address, object->size, object->time,
				.reachability = object->uncertainty ? REACHABLE : DIRECTLY_LOST };
	return 0;
}

/* Freed memory may be in use again by a block that the matcher has not heard of, or has let go. */
static bool knows_every_block(const struct scan_pass *pass)
{
	const struct process_target *scan = pass->scan;
	struct live_stats stats = scan->scanner->live->stats(scan->scanner->live);

	return !pass->resizing && !scan->scanner->source->incomplete && !stats.counts.evicted &&
	       stats.counts.allocations >= scan->allocations;
}

/* Nothing may be drained between the copy and this. */
static int take_blocks(struct scan_pass *pass)
{
	pass->block_count = pass->uncertain = 0;
	freed_map_clear(&pass->freed_map);
	if (knows_every_block(pass) && freed_map_copy(&pass->freed_map, &pass->process->freed_map))
		return -ENOMEM;
	return pass->scan->scanner->live->visit_space(pass->scan->scanner->live,
						      pass->process->space, add_block, pass);
}

/* Leaves only the lost blocks. */
static int judge(struct scan_pass *pass)
{
	size_t count = 0;
	int err = scanner_run_job(pass->scan->scanner, mark, pass);

	if (err)
		return err;
	for (size_t i = 0; i < pass->block_count; i++) {
		if (pass->blocks[i].reachability != REACHABLE)
			pass->blocks[count++] = pass->blocks[i];
	}
	if (pass->scan->scanner->verbose)
		log_printf(pass->scan->scanner->notes,
			   "paused process %d for %s: no pointer leads to %zu of its %zu blocks",
			   pass->process->pid, units_time(pass->pause).text, count,
			   pass->block_count);
	pass->block_count = count;
	return 0;
}

static int scan_once(struct scan_pass *pass)
{
	if (pass->process->suspect_count)
		scanner_wait(pass->scan->scanner, pass->process->resumed + BETWEEN_PASSES, -1);
	return take_copy(pass) ?: take_blocks(pass) ?: judge(pass);
}

static int compare_blocks(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(a->time, b->time);
}

static bool is_suspect(const struct scanned_process *process, const struct block *block)
{
	return process->suspect_count && bsearch(block, process->suspects, process->suspect_count,
						 sizeof(*block), compare_blocks);
}

static bool has_new_suspects(const struct scan_pass *pass)
{
	for (size_t i = 0; i < pass->block_count; i++) {
		if (!is_suspect(pass->process, &pass->blocks[i]))
			return true;
	}
	return false;
}

static void keep_suspects(struct scan_pass *pass)
{
	struct scanned_process *process = pass->process;

	free(process->suspects);
	process->suspects =
		reallocarray(pass->blocks, pass->block_count + 1, sizeof(*pass->blocks)) ?:
			pass->blocks;
	process->suspect_count = pass->block_count;
	pass->blocks = NULL;
	pass->block_count = pass->block_capacity = 0;
}

static void deliver(const struct scan_pass *pass)
{
	const struct scanned_process *process = pass->process;
	struct process_target *scan = pass->scan;
	struct event event = {
		.time = pass->time,
		.kind = EVENT_SCAN,
		.space = process->space,
		.pid = (uint32_t)process->pid,
	};

	scanner_deliver(scan->scanner, &event);
	event.kind = EVENT_UNREACHABLE;
	for (size_t i = 0; i < pass->block_count; i++) {
		const struct block *block = &pass->blocks[i];

		event.address = block->address;
		event.flags = block->reachability == INDIRECTLY_LOST ? EVENT_INDIRECT : 0;
		if (pass->exiting || is_suspect(process, block))
			scanner_deliver(scan->scanner, &event);
	}
}

static const char *explain(const struct scan_pass *pass, int err)
{
	if (pass->why.text[0])
		return pass->why.text;
	switch (-err) {
	case ESRCH:
		return "it was killed during its scan";
	case ENOBUFS:
		return "it grows faster than we can make room for a copy";
	case E2BIG:
		return "its mappings are too vast to look through, as a sanitizer's are";
	case EFAULT:
		return "some of its memory cannot be read, and a pointer may be there";
	case ENOEXEC:
		return "it is not a 64-bit program";
	default:
		return strerror(-err);
	}
}

/* A running process that turns out to have gone is accounted for by its exit or its exec. */
static void finish(struct scan_pass *pass, int err)
{
	struct scanned_process *process = pass->process;

	process->unproven = err || pass->uncertain;
	if (err && !pass->scan->scanner->failure && (pass->exiting || err != -ESRCH))
		scan_warn(pass->scan, process, explain(pass, err));
	else if (!err && pass->uncertain)
		scan_warn(pass->scan, process,
			  "some of its blocks may have been freed unseen, and get no verdict\n"
			  "  the UNCERTAIN REPORT has them; the others were scanned");
	memory_snapshot_release(&pass->copy);
	freed_map_clear(&pass->freed_map);
	free(pass->blocks);
}

void process_scan_running(struct process_target *scan, struct scanned_process *process)
{
	struct scan_pass pass = { scan, process };
	int err = process_has_blocks(scan, process) ? scan_once(&pass) : 0;

	if (!err && has_new_suspects(&pass)) {
		keep_suspects(&pass);
		err = scan_once(&pass);
	}
	if (!err && pass.time) {
		deliver(&pass);
		keep_suspects(&pass);
	}
	finish(&pass, err);
}

void process_scan_exiting(struct process_target *scan, struct scanned_process *process, pid_t tid)
{
	struct scan_pass pass = { scan, process, true, tid };
	int err = process_has_blocks(scan, process) ? take_copy(&pass) ?: take_blocks(&pass) : 0;

	process->had_last_scan = true;
	scan_resume_exit(scan, process->space, process->pid);
	if (!err && pass.block_count) {
		err = judge(&pass);
		if (!err)
			deliver(&pass);
	}
	finish(&pass, err);
}
