/*
 * One scan of one process. A look stops it, brings the matcher up to that instant, copies it, and
 * lets it go; the copy is marked afterwards. A block of a process that runs on gets its verdict
 * only if two looks find it lost, since a pointer may be passing through the kernel.
 *
 * What is slow runs on a thread of its own while this one drains, or a full ring would hold the
 * target up, or lose its events.
 */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "matcher/matcher.h"
#include "process_roots.h"
#include "scanner_internal.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/proc.h"
#include "util/units.h"

#define BETWEEN_LOOKS (100 * MILLISECOND)
/* Stops of followed threads do not wake us while we are here. */
#define LONGEST_WAIT (10 * MILLISECOND)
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

struct look {
	struct scan *scan;
	struct process *process;
	bool leaving;
	pid_t leaver; /* the thread that has called exit(); or 0 */
	pid_t tid; /* any that is alive */

	struct copy copy;
	size_t buffer_size;
	struct footprint footprint;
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

bool process_has_blocks(struct scan *scan, const struct process *process)
{
	return matcher_visit_space(*scan->options.matcher, process->space, found, NULL);
}

/* Drains until the deadline, or until `fd` is readable if there is one. */
static void drain_until(struct scan *scan, uint64_t deadline, int fd)
{
	struct pollfd fds[] = { { fd, POLLIN }, { scan->engine->fd, POLLIN } };

	for (uint64_t now; !fds[0].revents && !scan->failure && (now = clock_now()) < deadline;) {
		uint64_t wait = MIN(MIN(scan->engine->period, LONGEST_WAIT), deadline - now);
		struct timespec timeout = clock_timespec(wait);

		ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
		scan_pump(scan, DRAIN_READY);
	}
}

struct errand {
	int (*run)(struct look *look);
	struct look *look;
	int done, result;
};

static void *run_errand(void *context)
{
	struct errand *errand = context;

	errand->result = errand->run(errand->look);
	eventfd_write(errand->done, 1);
	return NULL;
}

/* `run` may touch nothing but the look. */
static int run_aside(struct look *look, int (*run)(struct look *look))
{
	struct errand errand = { run, look, eventfd(0, EFD_CLOEXEC) };
	pthread_t thread;

	if (errand.done < 0 || pthread_create(&thread, NULL, run_errand, &errand)) {
		errand.result = run(look);
	} else {
		drain_until(look->scan, UINT64_MAX, errand.done);
		pthread_join(thread, NULL);
	}
	if (errand.done >= 0)
		close(errand.done);
	return look->scan->failure ?: errand.result;
}

static int reserve(struct look *look)
{
	return copy_reserve(&look->copy, look->buffer_size);
}

static int mark(struct look *look)
{
	return roots_mark(&look->copy, look->blocks, look->block_count, &look->footprint);
}

static int survey_thread(void *context, pid_t tid)
{
	int err = copy_survey(context, tid);

	return err == -ESRCH ? 0 : err ?: 1;
}

/* What is in use, and what a scan takes besides its copy. Any live object may be this process's. */
static uint64_t other_memory(struct scan *scan, const struct process *process)
{
	uint64_t memory = footprint_memory(&process->footprint);
	struct matcher_stats stats;

	matcher_stats(*scan->options.matcher, &stats);
	TAILQ_FOREACH(process, &scan->processes, link)
		memory += footprint_memory(&process->footprint) +
			  process->suspect_count * sizeof(struct block);
	return memory + stats.object_memory + stats.early_free_memory +
	       stats.counts.live * (2 * sizeof(struct block) + MARKER_BYTES_PER_BLOCK);
}

static void announce(struct look *look)
{
	struct scan *scan = look->scan;
	uint64_t size = look->copy.written;

	if (scan->announced && !scan->options.verbose &&
	    (size < 2 * look->process->announced || (look->leaving && size < NOTABLE_SIZE)))
		return;
	scan->announced = true;
	look->process->announced = size;
	notes_say(
		scan->options.notes,
		"scanning process %d%s: expect a pause of about %s%s, and %s of memory for a copy",
		look->process->pid, look->leaving ? " at its exit" : "",
		units_time(STOP_TIME + size / COPY_BYTES_PER_MICROSECOND * MICROSECOND).text,
		look->leaving ? " or more" : " once or twice", units_size((int64_t)size).text);
}

static int explain_refusal(struct look *look, int err)
{
	return err == -ESRCH || err == -ENOMEM ?
		       err :
		       thread_explain_refusal(look->process->pid, err, &look->why);
}

/* Has the buffer ready before the pause, in which faulting it in would take most of the time. */
static int prepare(struct look *look, uint64_t least_size)
{
	uint64_t cap = look->scan->options.max_memory;
	uint64_t others = other_memory(look->scan, look->process), size;
	int err = threads_visit(look->process->pid, survey_thread, &look->copy);

	if (err <= 0)
		return explain_refusal(look, err ?: -ESRCH);
	size = MAX(look->copy.written, least_size);
	if (others + size > cap)
		return error_set(&look->why, -ENOSPC,
				 "that would take %s of memory, and the cap is %s\n"
				 "  raise --max-memory",
				 units_size((int64_t)(others + size)).text,
				 units_size((int64_t)cap).text);
	announce(look);
	look->buffer_size = MIN(2 * size + GROWTH_ROOM, cap - others);
	return run_aside(look, reserve);
}

static int read_thread(void *context, pid_t tid)
{
	struct look *look = context;
	struct source *engine = look->scan->engine;
	struct copy *copy = &look->copy;
	struct registers *registers =
		ARRAY_APPEND(copy->threads, copy->thread_count, copy->thread_capacity);
	int err = registers ? thread_read_registers(tid, registers) : -ENOMEM;
	uint64_t old = 0;

	if (err)
		return err;
	look->tid = tid;
	/* No vector lives across the call of exit(), and the last block often lingers in one. */
	if (tid == look->leaver)
		registers->size = registers->general_size;
	look->resizing |= engine->ops->is_resizing(engine, look->process->space, tid, &old);
	return copy_add_word(copy, old);
}

/* Fails with -EAGAIN if it is `choosy`, and another moment would be better. */
static int copy_frozen(struct look *look, bool choosy)
{
	struct scan *scan = look->scan;
	int err = scan_pump(scan, DRAIN_SETTLED);

	look->time = clock_now();
	look->resizing = false;
	copy_restart(&look->copy);
	if (!err && look->process->exited)
		err = -ESRCH;
	if (!err)
		err = freezer_visit_threads(scan->freezer, look->process->pid, read_thread, look);
	if (!err && look->resizing && choosy)
		err = -EAGAIN;
	if (!err)
		err = copy_survey(&look->copy, look->tid);
	return err ? err : copy_take(&look->copy, look->tid);
}

static int pause_and_copy(struct look *look)
{
	struct scan *scan = look->scan;
	pid_t pid = look->process->pid;

	for (int tries = 1;; tries++) {
		uint64_t began;
		int err;

		/* This keeps the pause short, and us from a stranger who has been given the pid. */
		if (scan_pump(scan, DRAIN_SETTLED) || look->process->exited)
			return scan->failure ?: -ESRCH;
		began = clock_now();
		err = freezer_freeze(scan->freezer, pid);
		err = err ? explain_refusal(look, err) : copy_frozen(look, tries < RESIZE_TRIES);
		freezer_thaw(scan->freezer, pid);
		look->process->resumed = clock_now();
		look->pause = look->process->resumed - began;
		if (err != -EAGAIN || tries == RESIZE_TRIES)
			return err;
		drain_until(scan, clock_now() + RESIZE_WAIT, -1);
	}
}

static int take_copy(struct look *look)
{
	int err = look->copy.buffer ? pause_and_copy(look) : -ENOBUFS;

	for (int tries = 0; err == -ENOBUFS && tries < GROWTH_TRIES; tries++)
		err = prepare(look, look->buffer_size + 1) ?: pause_and_copy(look);
	return err;
}

/* An uncertain block is a root. So are two that overlap, since one of them cannot be live. */
static int add_block(void *context, const struct object *object)
{
	struct look *look = context;
	struct block *last = look->block_count ? &look->blocks[look->block_count - 1] : NULL;

	look->uncertain += object->doubt != DOUBT_NONE;
	if (object->address + object->size < object->address)
		return 0;
	if (last && object->address < last->address + last->size) {
		last->size = MAX(last->size, object->address + object->size - last->address);
		last->fate = FATE_REACHED;
		return 0;
	}
	last = ARRAY_APPEND(look->blocks, look->block_count, look->block_capacity);
	if (!last)
		return -ENOMEM;
	*last = (struct block){ object->address, object->size, object->time,
				.fate = object->doubt ? FATE_REACHED : FATE_LOST };
	return 0;
}

/* Freed memory may be in use again by a block that the matcher has not heard of, or has let go. */
static bool knows_every_block(const struct look *look)
{
	const struct scan *scan = look->scan;
	struct matcher_stats stats;

	matcher_stats(*scan->options.matcher, &stats);
	return !look->resizing && !scan->engine->incomplete && !stats.counts.evicted &&
	       stats.counts.allocations >= scan->allocations;
}

/* Nothing may be drained between the copy and this. */
static int take_blocks(struct look *look)
{
	look->block_count = look->uncertain = 0;
	footprint_clear(&look->footprint);
	if (knows_every_block(look) && footprint_copy(&look->footprint, &look->process->footprint))
		return -ENOMEM;
	return matcher_visit_space(*look->scan->options.matcher, look->process->space, add_block,
				   look);
}

/* Leaves only the lost blocks. */
static int judge(struct look *look)
{
	size_t count = 0;
	int err = run_aside(look, mark);

	if (err)
		return err;
	for (size_t i = 0; i < look->block_count; i++) {
		if (look->blocks[i].fate != FATE_REACHED)
			look->blocks[count++] = look->blocks[i];
	}
	if (look->scan->options.verbose)
		notes_say(look->scan->options.notes,
			  "paused process %d for %s: no pointer leads to %zu of its %zu blocks",
			  look->process->pid, units_time(look->pause).text, count,
			  look->block_count);
	look->block_count = count;
	return 0;
}

static int look_once(struct look *look)
{
	if (look->process->suspect_count)
		drain_until(look->scan, look->process->resumed + BETWEEN_LOOKS, -1);
	return take_copy(look) ?: take_blocks(look) ?: judge(look);
}

static int compare_blocks(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(a->time, b->time);
}

static bool is_suspect(const struct process *process, const struct block *block)
{
	return process->suspect_count && bsearch(block, process->suspects, process->suspect_count,
						 sizeof(*block), compare_blocks);
}

static bool has_new_suspects(const struct look *look)
{
	for (size_t i = 0; i < look->block_count; i++) {
		if (!is_suspect(look->process, &look->blocks[i]))
			return true;
	}
	return false;
}

static void keep_suspects(struct look *look)
{
	struct process *process = look->process;

	free(process->suspects);
	process->suspects =
		reallocarray(look->blocks, look->block_count + 1, sizeof(*look->blocks)) ?:
			look->blocks;
	process->suspect_count = look->block_count;
	look->blocks = NULL;
	look->block_count = look->block_capacity = 0;
}

static void deliver(const struct look *look)
{
	const struct process *process = look->process;
	struct scan *scan = look->scan;
	struct event event = {
		.time = look->time,
		.kind = EVENT_SCAN,
		.space = process->space,
		.pid = (uint32_t)process->pid,
	};

	scan->failure = sink_take(scan->sink, &event);
	event.kind = EVENT_UNREACHABLE;
	for (size_t i = 0; !scan->failure && i < look->block_count; i++) {
		const struct block *block = &look->blocks[i];

		event.address = block->address;
		event.flags = block->fate == FATE_INDIRECT ? EVENT_INDIRECT : 0;
		if (look->leaving || is_suspect(process, block))
			scan->failure = sink_take(scan->sink, &event);
	}
}

static const char *explain(const struct look *look, int err)
{
	if (look->why.text[0])
		return look->why.text;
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
static void finish(struct look *look, int err)
{
	struct process *process = look->process;

	process->unproven = err || look->uncertain;
	if (err && !look->scan->failure && (look->leaving || err != -ESRCH))
		scan_warn(look->scan, process, explain(look, err));
	else if (!err && look->uncertain)
		scan_warn(look->scan, process,
			  "some of its blocks may have been freed unseen, and get no verdict\n"
			  "  the UNCERTAIN REPORT has them; the others were scanned");
	copy_release(&look->copy);
	footprint_clear(&look->footprint);
	free(look->blocks);
}

void process_scan_running(struct scan *scan, struct process *process)
{
	struct look look = { scan, process };
	int err = process_has_blocks(scan, process) ? look_once(&look) : 0;

	if (!err && has_new_suspects(&look)) {
		keep_suspects(&look);
		err = look_once(&look);
	}
	if (!err && look.time) {
		deliver(&look);
		keep_suspects(&look);
	}
	finish(&look, err);
}

void process_scan_leaving(struct scan *scan, struct process *process, pid_t tid)
{
	struct look look = { scan, process, true, tid };
	int err = process_has_blocks(scan, process) ? take_copy(&look) ?: take_blocks(&look) : 0;

	process->seen_off = true;
	scan_dismiss(scan, process->space, process->pid);
	if (!err && look.block_count) {
		err = judge(&look);
		if (!err)
			deliver(&look);
	}
	finish(&look, err);
}
