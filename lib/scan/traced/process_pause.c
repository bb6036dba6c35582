/* Stops a process, brings the live objects up to that instant, copies both, and lets it go. */
#include "process_pause.h"

#include "proc/memory_room.h"
#include "proc/proc.h"
#include "scan/image/process_image.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

/* A thread that is inside realloc() gets this many chances to leave it. */
#define RESIZE_TRIES 8
#define RESIZE_WAIT MILLISECOND
/* How often the buffer is made again for a process that outgrows it. */
#define GROWTH_TRIES 3
#define GROWTH_ROOM (64 * MIB)
/* This share of the memory that is left stays free. */
#define RESERVE_SHARE 4
/* How long we wait for a moment at which the process can be stopped unnoticed. */
#define PATIENCE (5 * SECOND)
/* For the forecast of the pause. */
#define COPY_BYTES_PER_MICROSECOND (5 * KIB)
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

	if (inspector->scans.announced && !inspector->base.verbose &&
	    (size < 2 * pass->process->announced || (pass->exiting && size < NOTABLE_SIZE)))
		return;
	inspector->scans.announced = true;
	pass->process->announced = size;
	log_printf(
		inspector->base.notes,
		"scanning process %d%s: expect a pause of about %s%s, and %s of memory for a copy",
		pass->process->pid, pass->exiting ? " at its exit" : "",
		units_time(STOP_TIME + size / COPY_BYTES_PER_MICROSECOND * MICROSECOND).text,
		pass->exiting ? " or more" : " once or twice", units_size((int64_t)size).text);
}

/* Our copy must not be what gets the process killed. */
static int heed_memory_left(struct scan_pass *pass, uint64_t needed, uint64_t *room)
{
	uint64_t left = memory_left_beside(pass->process->pid);

	*room = left - left / RESERVE_SHARE;
	if (needed <= *room)
		return 0;
	return error_set(
		&pass->why, -ENOSPC,
		"that would take %s of memory, and only %s is left for it and us together\n"
		"  run perf-prof from outside its cgroup, or on a machine with more to spare",
		units_size((int64_t)needed).text, units_size((int64_t)left).text);
}

/* Has the buffer ready before the pause, in which faulting it in would take most of the time. */
static int prepare(struct scan_pass *pass, uint64_t least_size)
{
	uint64_t cap = pass->inspector->base.max_memory;
	uint64_t others = other_memory(pass->inspector, pass->process), size, marking, room;
	int err = threads_visit(pass->process->pid, read_regions, &pass->heap.image);

	if (!err || err == -ESRCH || err == -ENOMEM)
		return err ? err : -ESRCH;
	if (err < 0)
		return thread_explain_refusal(pass->process->pid, err, &pass->why);
	size = MAX(pass->heap.image.written, least_size);
	others += size / WORD_SET_SHARE;
	if (others + size > cap)
		return error_set(&pass->why, -ENOSPC,
				 "that would take %s of memory, and the cap is %s\n"
				 "  raise --max-memory",
				 units_size((int64_t)(others + size)).text,
				 units_size((int64_t)cap).text);
	marking = size / WORD_SET_SHARE + block_memory(pass->inspector);
	err = heed_memory_left(pass, size + marking, &room);
	if (err)
		return err;
	announce(pass);
	room = MIN(cap - others, room - marking);
	pass->spare_memory = room - size;
	pass->buffer_size = MIN(2 * size + GROWTH_ROOM, room);
	return pump_run_job(pass->inspector->base.pump, reserve, pass);
}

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
	if (!err)
		err = freezer_visit_threads(inspector->scans.freezer, pass->process->pid,
					    read_thread, pass);
	if (!err && pass->resizing && may_retry)
		err = -EAGAIN;
	if (!err)
		err = process_image_read_regions(&pass->heap.image, pass->tid);
	return err ? err : process_image_take(&pass->heap.image, pass->tid);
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
	struct freeze_patience patience = { PATIENCE, drain_until, pass };
	pid_t pid = pass->process->pid;

	for (int tries = 1;; tries++) {
		int err;

		/* This keeps the pause short, and us from a stranger who has been given the pid. */
		if (pump_drain(inspector->base.pump, DRAIN_ALL) || pass->process->exited)
			return inspector->base.pump->failure ?: -ESRCH;
		err = freezer_freeze(inspector->scans.freezer, pid, &patience, &pass->why);
		if (!err)
			err = copy_frozen(pass, tries < RESIZE_TRIES);
		freezer_thaw(inspector->scans.freezer, pid);
		pass->process->resumed = clock_now();
		pass->pause =
			pass->process->resumed - freezer_pause_start(inspector->scans.freezer);
		if (err != -EAGAIN || tries == RESIZE_TRIES)
			return err;
		pump_wait(inspector->base.pump, clock_now() + RESIZE_WAIT, -1);
	}
}

static int take_copy(struct scan_pass *pass)
{
	int err = pass->heap.image.buffer ? pause_and_copy(pass) : -ENOBUFS;

	for (int tries = 0; err == -ENOBUFS && tries < GROWTH_TRIES; tries++)
		err = prepare(pass, pass->buffer_size + 1) ?: pause_and_copy(pass);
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
	if (!err && knows_every_block(pass))
		err = freed_map_copy(&pass->heap.freed_map, &pass->process->freed_map);
	return err ? err : live->visit_space(live, pass->process->space, add_block, pass);
}

int process_pause(struct scan_pass *pass)
{
	struct block_finder trace = { find_traced_blocks, pass };
	int err = take_copy(pass);

	return err ? err : process_heap_find(&pass->heap, &trace);
}
