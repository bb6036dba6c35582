// SPDX-License-Identifier: GPL-2.0
/* Stops a process, brings the live objects up to that instant, takes an image, and lets it go. */
#include "process_pause.h"

#include "pause_plan.h"
#include "scan/image/process_image.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

/* A thread that is inside realloc() gets this many chances to leave it. */
#define RESIZE_TRIES 8
#define RESIZE_WAIT MILLISECOND
/* How often the buffer is made again for a process that outgrows it. */
#define GROWTH_TRIES 3
/* How long we wait for a moment at which the process can be stopped unnoticed. */
#define PATIENCE (5 * SECOND)
/* This share of the limit is kept for letting the threads go, besides what stopping them took. */
#define RESUME_SHARE 16
#define BLOCKS_PER_CLOCK 4096

static int read_thread(void *context, pid_t tid)
{
	struct scan_pass *pass = context;
	struct memory_image *image = &pass->heap.image;
	struct stopped_thread *thread =
		ARRAY_APPEND(image->threads, image->thread_count, image->thread_capacity);
	int err = thread ? thread_read_registers(tid, &thread->regs) : -ENOMEM;
	uint64_t old = 0;

	if (err)
		return err;
	pass->tid = thread->tid = tid;
	image->has_main_thread |= tid == pass->process->pid;
	thread->is_exiting = tid == pass->exiting_tid;
	/* No vector lives across the call of exit(), and the last block often lingers in one. */
	if (thread->is_exiting)
		thread->regs.size = thread->regs.general_size;
	pass->resizing |= pass->inspector->hooks->is_resizing(pass->inspector->base.pump->source,
							      pass->process->space, tid, &old);
	return memory_image_add_word(image, old);
}

void process_resume(struct scan_pass *pass)
{
	struct heap_inspector *inspector = pass->inspector;

	if (inspector->scans.stopped != pass)
		return;
	inspector->scans.stopped = NULL;
	inspector->base.pump->wake_time = 0;
	freezer_thaw(inspector->scans.freezer, pass->process->pid);
	pass->process->resumed = clock_now();
	pass->pause = pass->process->resumed - freezer_pause_start(inspector->scans.freezer);
}

void process_pause_keep_limit(struct scan_pass *pass)
{
	uint64_t deadline = pass->inspector->base.pump->wake_time;

	if (!deadline || clock_now() < deadline)
		return;
	pass->ran_out = true;
	process_resume(pass);
	if (pass->exiting)
		inspected_resume_exit(pass->inspector, pass->process->space, pass->process->pid);
}

int process_pause_check(struct scan_pass *pass)
{
	if (pass->ran_out)
		return pause_plan_refuse(
			pass, MAX(pass->expected_pause, 2 * pass->inspector->scans.max_pause));
	return pass->heap.image.failure;
}

/* A drain that ends the pause makes the job's result worthless, whatever it is. */
int process_pause_run_job(struct scan_pass *pass, int (*job)(void *data), void *data)
{
	int err = pump_run_job(pass->inspector->base.pump, job, data);
	int failure = process_pause_check(pass);

	return failure ? failure : err;
}

static int stop_process(struct scan_pass *pass, const struct freeze_patience *patience)
{
	struct heap_scans *scans = &pass->inspector->scans;
	int err = freezer_freeze(scans->freezer, pass->process->pid, patience, &pass->why);
	uint64_t start = freezer_pause_start(scans->freezer), limit = scans->max_pause;
	uint64_t time = limit - MIN(limit / RESUME_SHARE + (clock_now() - start), limit);

	scans->stopped = pass;
	pass->ran_out = false;
	if (limit)
		pass->inspector->base.pump->wake_time = start + MIN(time, UINT64_MAX - start);
	return err;
}

static int take_image(void *data)
{
	struct scan_pass *pass = data;
	struct memory_image *image = &pass->heap.image;
	int err = process_image_read_regions(image, pass->tid);

	if (err)
		return err;
	return pass->streams ? process_image_stream(image, pass->tid) :
			       process_image_take(image, pass->tid);
}

/* Fails with -EAGAIN if it `may_retry`, and another moment would be better. */
static int copy_frozen(struct scan_pass *pass, bool may_retry)
{
	struct heap_inspector *inspector = pass->inspector;
	int err = pump_drain(inspector->base.pump, DRAIN_ALL);

	pass->time = clock_now();
	pass->resizing = false;
	memory_image_restart(&pass->heap.image);
	if (!err && pass->process->exited)
		err = -ESRCH;
	if (!err && pass->ran_out)
		return process_pause_check(pass);
	if (!err)
		err = freezer_visit_threads(inspector->scans.freezer, pass->process->pid,
					    read_thread, pass);
	if (!err && pass->resizing && may_retry)
		err = -EAGAIN;
	if (err)
		return err;
	/* Under a limit, this thread has to watch the clock. A stopped process sends no events. */
	err = inspector->scans.max_pause ? pump_run_job(inspector->base.pump, take_image, pass) :
					   take_image(pass);
	if (!err && pass->process->exited)
		return -ESRCH;
	return pass->ran_out ? process_pause_check(pass) : err;
}

static int drain_until(void *context, uint64_t deadline)
{
	const struct scan_pass *pass = context;
	int err = pump_wait(pass->inspector->base.pump, deadline, -1);

	return !err && pass->process->exited ? -ESRCH : err;
}

static int pause_and_copy(struct scan_pass *pass)
{
	struct heap_inspector *inspector = pass->inspector;
	struct freeze_patience patience = { PATIENCE, drain_until, pass,
					    inspector->scans.max_pause / 2 };

	for (int tries = 1;; tries++) {
		int err;

		/* This keeps the pause short, and us from a stranger who has been given the pid. */
		if (pump_drain(inspector->base.pump, DRAIN_ALL) || pass->process->exited)
			return inspector->base.pump->failure ?: -ESRCH;
		err = stop_process(pass, &patience);
		if (!err)
			err = copy_frozen(pass, tries < RESIZE_TRIES);
		if (err || !pass->streams)
			process_resume(pass);
		if (err != -EAGAIN || tries == RESIZE_TRIES)
			return err;
		pump_wait(inspector->base.pump, clock_now() + RESIZE_WAIT, -1);
	}
}

static int take_copy(struct scan_pass *pass)
{
	int err = pass->heap.image.buffer && !pass->streams ? pause_and_copy(pass) : -ENOBUFS;

	for (int tries = 0; err == -ENOBUFS && tries < GROWTH_TRIES; tries++) {
		err = pause_plan_make(pass, pass->streams ? 0 : pass->buffer_size + 1);
		if (!err)
			err = pause_and_copy(pass);
	}
	return err;
}

/* An object that is live at a suspect's address, and was so at that pass, is the same one. */
static bool was_lost(const struct inspected_process *process, const struct object *object)
{
	return object->time <= process->suspects_time &&
	       range_list_find(&process->suspects, object->address);
}

/* An uncertain block is a root. So are two that overlap, since one of them cannot be live. */
static int add_block(void *context, const struct object *object)
{
	struct scan_pass *pass = context;
	struct heap_map *map = &pass->heap.map;
	struct block *block = &map->blocks[map->block_count], *last = block - !!map->block_count;

	if (map->block_count % BLOCKS_PER_CLOCK == 0 && pass->streams)
		process_pause_keep_limit(pass);
	pass->uncertain += object->uncertainty != UNCERTAINTY_NONE;
	if (object->size > MAX_BLOCK_SIZE || object->address + object->size < object->address)
		return 0;
	if (map->block_count && object->address < last->address + last->size) {
		last->size =
			MAX((uint64_t)last->size, object->address + object->size - last->address);
		last->reachability = REACHABLE;
		last->size_class = 0;
		return 0;
	}
	*block = (struct block){
		.address = object->address,
		.size = object->size,
		.size_class = object->size_class,
		.reachability = object->uncertainty ? REACHABLE : DIRECTLY_LOST,
		.suppressed = object->ignored,
		.was_lost = was_lost(pass->process, object),
	};
	map->block_count++;
	return block_groups_number(&map->groups, (struct block_group){ object->stack },
				   &block->group);
}

/* Freed memory may be in use again by a block that the matcher has not heard of, or has let go. */
static bool knows_every_block(const struct scan_pass *pass)
{
	const struct heap_inspector *inspector = pass->inspector;
	struct live_stats stats = inspector->base.live->stats(inspector->base.live);

	return !pass->resizing && !log_has_tracing_gaps(inspector->base.warnings) &&
	       !stats.counts.evicted && stats.counts.allocations >= inspector->scans.allocations;
}

/* The trace as a finder. Nothing may be drained between the copy and this. */
static int find_traced_blocks(void *context, struct memory_image *image UNUSED,
			      struct heap_map *map)
{
	struct scan_pass *pass = context;
	const struct live_view *live = pass->inspector->base.live;
	/* The count is that of every process's objects. */
	int err = heap_map_reset(map, live->stats(live).counts.live);

	pass->uncertain = 0;
	freed_map_clear(&pass->heap.freed_map);
	pass->is_trace_whole = knows_every_block(pass);
	if (!err && pass->is_trace_whole)
		err = freed_map_copy(&pass->heap.freed_map, &pass->process->freed_map);
	return err ? err : live->visit_space(live, pass->process->space, add_block, pass);
}

int process_pause(struct scan_pass *pass)
{
	struct block_finder trace = { find_traced_blocks, pass };
	int err = take_copy(pass);

	return err ? err : process_heap_find(&pass->heap, &trace);
}
