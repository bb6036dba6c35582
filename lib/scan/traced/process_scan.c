// SPDX-License-Identifier: GPL-2.0
/*
 * One scan of one process. A pass pauses it for a copy, and marks the copy afterwards; or, if no
 * copy fits, does all its work in the pause. A block of a process that runs on gets its verdict
 * only if two passes find it lost, since a pointer may be on its way through the kernel. Holders
 * are looked for in the last pass.
 */
#include <stdlib.h>
#include <string.h>

#include "analysis/suppress.h"
#include "pass_records.h"
#include "pause_plan.h"
#include "proc/proc.h"
#include "runtime_scan.h"
#include "scan/process/listed_blocks.h"
#include "scan/process/opaque_heaps.h"
#include "scan/process/process_holders.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define LARGE_FORK (32 * MIB)
#define BETWEEN_PASSES (100 * MILLISECOND)
/* A thread may be stopped inside the allocator, whose records then disagree for a moment. */
#define MAX_LOOKS 4
#define BETWEEN_LOOKS (10 * MILLISECOND)

struct process_scan {
	struct scan_pass pass;
	struct runtime_blocks runtime;
	struct process_holders holders;
	const char *hidden_by; /* This says why some leaks cannot show, or is NULL. */
	/* Unless this is empty, it says why the allocators' records could not be relied on. */
	struct error records_doubt;
	bool has_sought_holders;
	uint64_t began, marking_time, holder_time;
};

/* Without its files a scan has less to go by: stale pointers stay, and globals have no names. */
static int load_files(void *data)
{
	struct process_scan *work = data;
	struct scan_pass *pass = &work->pass;
	int err = process_files_load(&pass->heap.image.files, &pass->inspector->files, pass->tid,
				     true);

	if (!err)
		work->hidden_by = opaque_heaps_find_slices(&pass->heap.image.files, pass->tid);
	return err == -ENOMEM ? err : runtime_scan_prepare(&pass->heap.image.files);
}

static int read_files(struct process_scan *work)
{
	work->pass.tid = process_live_thread(work->pass.process->pid);
	return pump_run_job(work->pass.inspector->base.pump, load_files, work);
}

static int find_runtime_blocks(struct process_scan *work)
{
	return runtime_blocks_find(&work->runtime, &work->pass.heap.image.files, work->pass.tid);
}

/* This needs no pause, so it may succeed where a scan has failed. */
static void tell_runtime_blocks(struct process_scan *work)
{
	if (!work->pass.process->exited && !find_runtime_blocks(work))
		runtime_blocks_deliver(&work->runtime, clock_now());
}

/* The files have been read. */
static int copy_process(struct process_scan *work)
{
	int err = process_pause(&work->pass);

	return err ? err : find_runtime_blocks(work);
}

static bool is_lost(const struct process_heap *heap, const struct block *block)
{
	return block->reachability != REACHABLE && process_heap_is_traced(heap, block);
}

/* Returns what is left under the cap once the heap has been marked. */
static uint64_t memory_left(const struct scan_pass *pass)
{
	return pass->spare_memory -
	       MIN(pass->heap.untraced_count * LISTED_BYTES_PER_BLOCK, pass->spare_memory);
}

/* Suppresses each block, with at most that reachability, whose stack `matches`. */
static int suppress_blocks(struct scan_pass *pass, enum reachability most,
			   bool (*matches)(const struct suppressions *, const struct stack *),
			   bool *found)
{
	enum {
		UNASKED,
		KEPT,
		SUPPRESSED
	};
	struct heap_map *map = &pass->heap.map;
	uint8_t *answers = calloc(map->groups.count + 1, sizeof(*answers));

	if (!answers)
		return -ENOMEM;
	for (struct block *block = map->blocks; block < map->blocks + map->block_count; block++) {
		uint8_t *answer = &answers[block->group];

		if (block->reachability > most || !process_heap_is_traced(&pass->heap, block))
			continue;
		if (*answer == UNASKED)
			*answer = matches(pass->inspector->base.suppressions,
					  heap_map_stack(map, block)) ?
					  SUPPRESSED :
					  KEPT;
		block->suppressed |= *answer == SUPPRESSED;
		*found |= *answer == SUPPRESSED;
	}
	free(answers);
	return 0;
}

static int match_suppressions(void *data)
{
	return suppress_blocks(data, REACHABLE, suppressions_match, &(bool){ false });
}

/*
 * Under valgrind, what a suppressed leak points to is no error. Only a block that nothing points to
 * may become a root, since a child often points back to its parent, and would hide it.
 */
static int apply_valgrind_entries(void *data)
{
	struct scan_pass *pass = data;
	bool found = false;
	int err = suppress_blocks(pass, DIRECTLY_LOST, suppressions_hide_definite, &found);

	return err || !found ? err : roots_mark_suppressed(&pass->heap);
}

/* The graph only saves time, so it gets the memory that nothing else needs. */
static int mark(void *data)
{
	struct process_scan *work = data;
	struct process_heap *heap = &work->pass.heap;
	uint64_t began = clock_now(), spare;
	int err = pass_records_apply(&work->pass, &work->records_doubt);

	spare = memory_left(&work->pass);
	if (!err)
		err = roots_mark(heap, spare - MIN(spare, process_holders_memory(heap)));
	work->marking_time = clock_now() - began;
	if (!work->hidden_by)
		work->hidden_by = opaque_heaps_find_table(&heap->image, &heap->image.files);
	if (!work->hidden_by)
		work->hidden_by = heap->doubt;
	return err;
}

static int judge(struct process_scan *work)
{
	struct scan_pass *pass = &work->pass;
	struct inspector *base = &pass->inspector->base;
	int err = 0;

	if (base->suppressions && base->suppressions->count)
		err = pump_run_naming_job(base->pump, match_suppressions, pass);
	if (!err)
		err = process_pause_run_job(pass, mark, work);
	if (!err && base->suppressions && base->suppressions->entry_count)
		err = pump_run_naming_job(base->pump, apply_valgrind_entries, pass);
	return err ? err : process_pause_check(pass);
}

static int search_holders(void *data)
{
	struct process_scan *work = data;
	uint64_t began = clock_now();
	int err = process_holders_find(&work->holders, &work->pass.heap,
				       work->pass.inspector->launched ? "untraced memory" :
									"older memory");

	work->holder_time = clock_now() - began;
	return err;
}

/* The verdicts stand even if no holders can be found. */
static void find_holders(struct process_scan *work)
{
	struct scan_pass *pass = &work->pass;
	struct inspector *base = &pass->inspector->base;

	if (work->has_sought_holders)
		return;
	work->has_sought_holders = true;
	if (process_holders_memory(&pass->heap) > memory_left(pass) ||
	    process_pause_run_job(pass, search_holders, work)) {
		process_holders_release(&work->holders);
		if (!base->pump->failure)
			log_printf(base->notes,
				   "too little %s to find what holds the blocks of %s\n"
				   "  raise %s",
				   pass->ran_out ? "time" : "memory",
				   process_label(pass->process->pid, pass->process->program).text,
				   pass->ran_out ? "--max-pause" : "--max-memory");
	} else if (base->verbose) {
		log_printf(base->notes, "scanned %s in %s: marking took %s, and finding holders %s",
			   process_label(pass->process->pid, pass->process->program).text,
			   units_time(clock_now() - work->began).text,
			   units_time(work->marking_time).text, units_time(work->holder_time).text);
	}
}

static bool has_new_suspects(const struct process_heap *heap)
{
	for (size_t i = 0; i < heap->map.block_count; i++) {
		if (is_lost(heap, &heap->map.blocks[i]) && !heap->map.blocks[i].was_lost)
			return true;
	}
	return false;
}

/* A stream can be read only while the process is stopped, so its holders cannot wait. */
static int end_pass(struct process_scan *work, int err, bool is_last)
{
	struct scan_pass *pass = &work->pass;
	const struct heap_map *map = &pass->heap.map;
	size_t lost = 0;

	if (!err && pass->streams && (is_last || !has_new_suspects(&pass->heap)))
		find_holders(work);
	process_resume(pass);
	if (err || !pass->inspector->base.verbose)
		return err;
	for (size_t i = 0; i < map->block_count; i++)
		lost += is_lost(&pass->heap, &map->blocks[i]);
	log_printf(pass->inspector->base.notes,
		   "paused %s for %s: no pointer leads to %zu of its %zu blocks",
		   process_label(pass->process->pid, pass->process->program).text,
		   units_time(pass->pause).text, lost,
		   map->block_count - pass->heap.untraced_count);
	return 0;
}

/* Takes an image, and lists its allocators' blocks. It looks again if that may go better. */
static int look(struct process_scan *work)
{
	struct scan_pass *pass = &work->pass;
	const struct heap_map *listed = &pass->heap.listed;

	for (int looks = 1;; looks++) {
		int err = copy_process(work);

		if (!err)
			err = pass_records_read(pass);
		if (err)
			return err;
		if (heap_map_is_sample(listed) &&
		    pause_plan_may_stream(pass, listed->totals.blocks * LISTED_BYTES_PER_BLOCK))
			pass->streams = true;
		else if (looks >= MAX_LOOKS || !pass_records_may_be_changing(pass))
			return 0;
		process_resume(pass);
		heap_map_release(&pass->heap.listed);
		pump_wait(pass->inspector->base.pump, clock_now() + BETWEEN_LOOKS, -1);
	}
}

static int scan_once(struct process_scan *work, bool is_last)
{
	struct scan_pass *pass = &work->pass;
	int err;

	if (pass->process->suspects.count)
		pump_wait(pass->inspector->base.pump, pass->process->resumed + BETWEEN_PASSES, -1);
	block_graph_release(&pass->heap.graph);
	err = read_files(work);
	if (!err)
		err = look(work);
	if (!err)
		err = judge(work);
	return end_pass(work, err, is_last);
}

static int keep_suspects(const struct scan_pass *pass)
{
	struct inspected_process *process = pass->process;
	const struct heap_map *map = &pass->heap.map;
	int err = 0;

	range_list_release(&process->suspects);
	process->suspects_time = pass->time;
	for (size_t i = 0; !err && i < map->block_count; i++) {
		uint64_t address = map->blocks[i].address;

		if (is_lost(&pass->heap, &map->blocks[i]))
			err = range_list_add(&process->suspects, address, address + 1);
	}
	return err;
}

static void deliver(struct process_scan *work)
{
	const struct scan_pass *pass = &work->pass;
	struct inspector *base = &pass->inspector->base;
	struct event event = inspected_event(pass->process, EVENT_SCAN, pass->time);

	find_holders(work);
	pump_deliver(base->pump, &event);
	holders_deliver(base->pump, &event, work->holders.paths, work->holders.count);
	runtime_blocks_deliver(&work->runtime, pass->time);
	event.kind = EVENT_UNREACHABLE;
	for (size_t i = 0; i < pass->heap.map.block_count; i++) {
		const struct block *block = &pass->heap.map.blocks[i];

		event.address = block->address;
		event.flags = block->reachability == INDIRECTLY_LOST ? EVENT_INDIRECT : 0;
		if (is_lost(&pass->heap, block) && (pass->exiting || block->was_lost))
			pump_deliver(base->pump, &event);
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
static void finish(struct process_scan *work, int err)
{
	struct scan_pass *pass = &work->pass;
	struct inspected_process *process = pass->process;

	if (!work->hidden_by && work->records_doubt.text[0])
		work->hidden_by = work->records_doubt.text;
	process->unproven = err || pass->uncertain || work->hidden_by;
	if (err && !pass->inspector->base.pump->failure && (pass->exiting || err != -ESRCH))
		scan_warn(pass->inspector, process, explain(pass, err));
	else if (!err && work->hidden_by)
		scan_warn(pass->inspector, process, work->hidden_by);
	else if (!err && pass->uncertain)
		scan_warn(pass->inspector, process,
			  "some of its blocks may have been freed unseen, and get no verdict\n"
			  "  the UNCERTAIN REPORT has them; the others were scanned");
	runtime_blocks_finish(&work->runtime);
	process_heap_release(&pass->heap);
	process_holders_release(&work->holders);
}

void process_scan_running(struct heap_inspector *inspector, struct inspected_process *process)
{
	struct process_scan work = { { inspector, process },
				     { inspector, process },
				     .began = clock_now() };
	/* With no blocks there is nothing to judge, but its files may show hidden leaks. */
	int err = inspected_has_blocks(inspector, process) ? scan_once(&work, false) :
							     read_files(&work);

	if (!err && has_new_suspects(&work.pass.heap)) {
		err = keep_suspects(&work.pass);
		if (!err)
			err = scan_once(&work, true);
	}
	if (!err && work.pass.time) {
		deliver(&work);
		keep_suspects(&work.pass);
	}
	if (err && !inspector->base.pump->failure)
		tell_runtime_blocks(&work);
	finish(&work, err);
}

static int count_down(void *context, const struct object *object UNUSED)
{
	size_t *left = context;

	return !(*left)--;
}

/* What the runtime's globals lead to is reachable, so such a process need not be stopped. */
static bool has_only_runtime_blocks(struct process_scan *work)
{
	const struct live_view *live = work->pass.inspector->base.live;
	size_t left;

	if (find_runtime_blocks(work))
		return false;
	left = work->runtime.found.count;
	return !live->visit_space(live, work->pass.process->space, count_down, &left);
}

/* A server may fork a child for each request, and each would cost a copy of the whole server. */
static bool is_large_fork(pid_t pid)
{
	return thread_stat(pid, STAT_FLAGS) & FORKED_WITHOUT_EXEC &&
	       thread_status(pid, "\nRssAnon:", 10) * KIB > LARGE_FORK;
}

/* This is the part for which the process waits. It leaves no blocks if none needs judging. */
static int copy_exiting(struct process_scan *work)
{
	struct scan_pass *pass = &work->pass;
	int err = read_files(work);

	if (err)
		return err;
	if (pass->inspector->scans.demand == SCAN_BY_DEFAULT && has_only_runtime_blocks(work)) {
		runtime_blocks_deliver(&work->runtime, clock_now());
		return 0;
	}
	if (pass->inspector->scans.demand == SCAN_BY_DEFAULT && is_large_fork(pass->process->pid))
		err = error_set(&pass->why, -ECANCELED,
				"it is a fork of a large process, which only --scan copies");
	else
		err = copy_process(work);
	if (err && !pass->inspector->base.pump->failure)
		tell_runtime_blocks(work);
	return err;
}

void process_scan_exiting(struct heap_inspector *inspector, struct inspected_process *process,
			  pid_t tid)
{
	struct process_scan work = { { inspector, process, true, tid },
				     { inspector, process },
				     .began = clock_now() };
	int err = inspected_has_blocks(inspector, process) ? copy_exiting(&work) : 0;

	process->had_last_inspection = true;
	if (!work.pass.streams)
		inspected_resume_exit(inspector, process->space, process->pid);
	if (!err && work.pass.heap.map.block_count) {
		err = pass_records_read(&work.pass);
		if (!err)
			err = judge(&work);
		err = end_pass(&work, err, true);
		if (!err)
			deliver(&work);
		else
			runtime_blocks_deliver(&work.runtime, work.pass.time);
	}
	process_resume(&work.pass);
	if (work.pass.streams)
		inspected_resume_exit(inspector, process->space, process->pid);
	finish(&work, err);
}
