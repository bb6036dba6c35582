// SPDX-License-Identifier: GPL-2.0
/* A copy makes the shortest pause. A stream takes little memory, but the whole scan is a pause. */
#include "pause_plan.h"

#include <inttypes.h>

#include "proc/memory_room.h"
#include "proc/proc.h"
#include "scan/image/image_window.h"
#include "scan/image/process_image.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define GROWTH_ROOM (64 * MIB)
/* This share of the memory that is left stays free. */
#define RESERVE_SHARE 4
/* These are for the forecast of the pause. A stream takes about as long as so many copies. */
#define COPY_BYTES_PER_MICROSECOND (5 * KIB)
#define COPIES_PER_STREAM 12
#define STOP_TIME MILLISECOND
/* The exit of a smaller process is over too soon to be worth a remark. */
#define NOTABLE_SIZE (64 * MIB)

static int reserve(void *data)
{
	struct scan_pass *pass = data;

	return memory_image_reserve(&pass->heap.image, pass->buffer_size);
}

static int read_regions(void *context, pid_t tid)
{
	int err = process_image_read_regions(context, tid);

	return err == -ESRCH ? 0 : err ?: 1;
}

/* Any live object may be a block of the process that is scanned. */
static uint64_t block_memory(const struct heap_inspector *inspector)
{
	const struct live_view *live = inspector->base.live;

	return live->stats(live).counts.live * (2 * sizeof(struct block) + MARKER_BYTES_PER_BLOCK);
}

/* What is in use, and what a scan takes besides its copy. */
static uint64_t other_memory(struct heap_inspector *inspector,
			     const struct inspected_process *process)
{
	uint64_t memory = freed_map_memory(&process->freed_map);
	struct live_stats stats = inspector->base.live->stats(inspector->base.live);

	TAILQ_FOREACH(process, &inspector->processes, link)
		memory += freed_map_memory(&process->freed_map) +
			  process->suspects.capacity * sizeof(struct address_range);
	return memory + stats.object_memory + stats.early_free_memory + block_memory(inspector);
}

static void announce(struct scan_pass *pass)
{
	struct heap_inspector *inspector = pass->inspector;
	uint64_t size = pass->heap.image.written;

	/* The process is a tool that will most likely be left out, and its pause is short. */
	if (inspector->base.pump->source->is_provisional && !inspector->base.verbose &&
	    pass->exiting && size < NOTABLE_SIZE)
		return;
	if (inspector->scans.announced && !inspector->base.verbose &&
	    (size < 2 * pass->process->announced || (pass->exiting && size < NOTABLE_SIZE)))
		return;
	inspector->scans.announced = true;
	pass->process->announced = size;
	log_printf(inspector->base.notes, "scanning %s%s: expect a pause of about %s%s, %s %s %s",
		   process_label(pass->process->pid, pass->process->program).text,
		   pass->exiting ? " at its exit" : "", units_time(pass->expected_pause).text,
		   pass->exiting ? " or more" : " once or twice", pass->streams ? "since" : "and",
		   units_size((int64_t)size).text,
		   pass->streams ? "of memory for a copy cannot be spared" :
				   "of memory for a copy");
}

int pause_plan_refuse(struct scan_pass *pass, uint64_t needed)
{
	return error_set(
		&pass->why, -ETIME,
		"that needs a pause of about %s, and the limit is %s\n"
		"  give --max-pause %" PRIu64 "s%s",
		units_time(needed).text, units_time(pass->inspector->scans.max_pause).text,
		howmany(2 * needed, SECOND),
		pass->streams ?
			", or leave room for a copy, which is far quicker: see --max-memory" :
			"");
}

bool pause_plan_may_stream(const struct scan_pass *pass, uint64_t spare_memory)
{
	uint64_t limit = pass->inspector->scans.max_pause;

	return !pass->streams && (!limit || pass->expected_pause * COPIES_PER_STREAM <= limit) &&
	       spare_memory + IMAGE_WINDOW_MEMORY < pass->spare_memory + pass->heap.image.written;
}

static int time_copy(void *data)
{
	struct scan_pass *pass = data;

	return process_image_forecast(&pass->heap.image, pass->tid, &pass->expected_pause);
}

/* Only a limit is worth the time that a trial takes. */
static int forecast_pause(struct scan_pass *pass)
{
	uint64_t limit = pass->inspector->scans.max_pause;
	int err = 0;

	pass->expected_pause = pass->heap.image.written / COPY_BYTES_PER_MICROSECOND * MICROSECOND;
	if (limit)
		err = pump_run_job(pass->inspector->base.pump, time_copy, pass);
	if (err)
		return err;
	pass->expected_pause =
		STOP_TIME + pass->expected_pause * (pass->streams ? COPIES_PER_STREAM : 1);
	return limit && pass->expected_pause > limit ?
		       pause_plan_refuse(pass, pass->expected_pause) :
		       0;
}

/* Gives the memory that an image may take. Ours must not be what gets the process killed. */
static int find_room(struct scan_pass *pass, uint64_t size, uint64_t *room)
{
	uint64_t cap = pass->inspector->base.max_memory, least = MIN(size, IMAGE_WINDOW_MEMORY);
	uint64_t others = other_memory(pass->inspector, pass->process) + size / WORD_SET_SHARE;
	uint64_t marking = size / WORD_SET_SHARE + block_memory(pass->inspector);
	uint64_t left = memory_left_beside(pass->process->pid),
		 usable = left - left / RESERVE_SHARE;

	if (others + least > cap)
		return error_set(&pass->why, -ENOSPC,
				 "that would take %s of memory, and the cap is %s\n"
				 "  raise --max-memory",
				 units_size((int64_t)(others + least)).text,
				 units_size((int64_t)cap).text);
	if (marking + least > usable)
		return error_set(
			&pass->why, -ENOSPC,
			"that would take %s of memory, and only %s is left for it and us together\n"
			"  run perf-prof from outside its cgroup, or on a machine with more to spare",
			units_size((int64_t)(marking + least)).text,
			units_size((int64_t)left).text);
	*room = MIN(cap - others, usable - marking);
	return 0;
}

/* The buffer is ready before the pause, in which faulting it in would take most of the time. */
int pause_plan_make(struct scan_pass *pass, uint64_t least_size)
{
	int err = threads_visit(pass->process->pid, read_regions, &pass->heap.image);
	uint64_t size = MAX(pass->heap.image.written, least_size), room = 0;

	if (!err || err == -ESRCH || err == -ENOMEM)
		return err ? err : -ESRCH;
	if (err < 0)
		return thread_explain_refusal(pass->process->pid, err, &pass->why);
	memory_image_drop_contents(&pass->heap.image);
	err = find_room(pass, size, &room);
	if (err)
		return err;
	pass->streams |= size > room;
	err = forecast_pause(pass);
	if (err)
		return err;
	announce(pass);
	pass->spare_memory = room - (pass->streams ? MIN(size, IMAGE_WINDOW_MEMORY) : size);
	pass->buffer_size = MIN(2 * size + GROWTH_ROOM, room);
	return pass->streams ? 0 : pump_run_job(pass->inspector->base.pump, reserve, pass);
}
