// SPDX-License-Identifier: GPL-2.0
/*
 * The census of a live process. Each step takes a look at it in the best way that the limits allow:
 * a copy under a stop, a stream under a stop, or else a stream while it runs. Only a look under a
 * stop can call a block lost.
 */
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "census_internal.h"
#include "proc/memory_room.h"
#include "proc/proc.h"
#include "scan/image/image_window.h"
#include "scan/image/process_image.h"
#include "timed_pause.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

/* A thread may be stopped inside the allocator, whose records then disagree for a moment. */
#define MAX_LOOKS 8
#define BETWEEN_LOOKS (10 * MILLISECOND)
#define BETWEEN_STEPS (50 * MILLISECOND)
/* This share of the memory that is left on the machine stays free. */
#define RESERVE_SHARE 4
/* A copy lets the process grow by this share, and leaves as much again for the blocks. */
#define GROWTH_SHARE 8
#define MIN_GROWTH (4 * MIB)
/* A step that streams takes about as long as this many copies. */
#define COPIES_PER_STREAM 12
#define STOP_TIME_PER_THREAD (200 * MICROSECOND)

enum method {
	COPY_STOPPED,
	STREAM_STOPPED,
	STREAM_RUNNING,
};

struct live_census {
	struct census_work work;
	pid_t pid, tid;
	uint64_t start_time;
	struct error *error;

	int (*step)(struct census_work *work);
	enum method method;
	bool is_last_look;
	/* The blocks did not fit beside a copy. */
	bool must_stream;
	/* These are forecasts: of the time to stop and resume the threads, and of a whole copy. */
	uint64_t stop_time, copy_time;
	uint64_t memory, longest_pause;
	/* Unless this is empty, it tells why the process ran while it was read. */
	struct error ran;
};

static int explain_failure(struct live_census *live, int err)
{
	struct error why;

	if (err == -ENOMEM || live->error->text[0])
		return err;
	if (err == -ESRCH || err == -ENOENT)
		return error_set(live->error, -ESRCH,
				 "%s has ended, or has no memory of its own\n"
				 "  for a process that has ended, give its core file",
				 process_label(live->pid, NULL).text);
	if (err == -E2BIG)
		return error_set(
			live->error, err,
			"the mappings of %s are too vast to look through, as a sanitizer's are",
			process_label(live->pid, NULL).text);
	if (err == -ENOEXEC)
		return error_set(live->error, err, "%s is not a 64-bit program",
				 process_label(live->pid, NULL).text);
	thread_explain_refusal(live->pid, err, &why);
	return error_set(live->error, err, "cannot read %s: %s",
			 process_label(live->pid, NULL).text, why.text);
}

static uint64_t buffer_size(const struct memory_image *image)
{
	return image->written + MAX(image->written / GROWTH_SHARE, MIN_GROWTH);
}

static uint64_t forecast(const struct live_census *live, enum method method)
{
	return live->stop_time + live->copy_time * (method == COPY_STOPPED ? 1 : COPIES_PER_STREAM);
}

/* Says which pause would have done, with room to spare, as a value for the option. */
static void explain_short_pause(struct live_census *live, uint64_t needed)
{
	error_write(&live->ran, false,
		    "that needs a pause of about %s, and the limit is %s\n"
		    "  give --max-pause %" PRIu64 "s, or take a core file with gcore",
		    units_time(needed).text, units_time(live->work.options->max_pause).text,
		    howmany(2 * needed, SECOND));
}

static int choose_method(struct live_census *live)
{
	struct memory_image *image = &live->work.heap.image;
	uint64_t cap = live->memory, copy;
	int err;

	live->tid = process_live_thread(live->pid);
	if (thread_stat(live->pid, STAT_START_TIME) != live->start_time)
		return -ESRCH;
	err = process_files_load(&image->files, &live->work.files, live->tid, true);
	if (!err)
		err = process_image_forecast(image, live->tid, &live->copy_time);
	if (err)
		return err;
	live->stop_time = thread_stat(live->pid, STAT_THREADS) * STOP_TIME_PER_THREAD;
	copy = buffer_size(image);
	live->method = COPY_STOPPED;
	if (live->must_stream || copy + copy / GROWTH_SHARE > cap)
		live->method = STREAM_STOPPED;
	if (!live->ran.text[0] && forecast(live, live->method) > live->work.options->max_pause)
		explain_short_pause(live, forecast(live, live->method));
	if (live->ran.text[0])
		live->method = STREAM_RUNNING;
	live->work.block_memory =
		cap - (live->method == COPY_STOPPED ? copy : MIN(IMAGE_WINDOW_MEMORY, cap / 2));
	return 0;
}

/* Fails with -EAGAIN if another look may be better. */
static int analyse(struct live_census *live)
{
	const struct process_heap *heap = &live->work.heap;
	const struct heap_map *map = &heap->map;
	int err = census_find_blocks(&live->work);

	if (err)
		return err;
	if (heap_map_is_sample(map) && live->method == COPY_STOPPED) {
		live->must_stream = true;
		return -EAGAIN;
	}
	if (map->doubt[0] && !map->has_other_allocator && !live->is_last_look &&
	    live->method != STREAM_RUNNING && !live->ran.text[0] &&
	    memory_image_has_busy_thread(&heap->image))
		return -EAGAIN;
	return live->step(&live->work);
}

static int copy_job(void *data)
{
	struct live_census *live = data;
	struct memory_image *image = &live->work.heap.image;
	int err = process_image_read_regions(image, live->tid);

	return err ? err : process_image_take(image, live->tid);
}

static int stream_job(void *data)
{
	struct live_census *live = data;
	struct memory_image *image = &live->work.heap.image;
	int err = process_image_read_regions(image, live->tid);

	if (!err)
		err = process_image_stream(image, live->tid);
	return err ? err : analyse(live);
}

/* A process that cannot be stopped can often still be read, as one under a debugger can. */
static int pause_for(struct live_census *live, int (*job)(void *data))
{
	struct timed_pause pause = { live->pid, live->work.options->max_pause,
				     &live->work.heap.image, job, live };
	struct error why = { 0 };
	int err = timed_pause_run(&pause, &why);

	if (!pause.was_stopped) {
		if (!why.text[0])
			return err;
		if (!live->ran.text[0])
			error_write(&live->ran, false, "it could not be stopped: %s", why.text);
		return job ? -EAGAIN : 0;
	}
	log_printf(live->work.options->details, "paused %s for %s",
		   process_label(live->pid, NULL).text, units_time(pause.length).text);
	live->longest_pause = MAX(live->longest_pause, pause.length);
	if (pause.ran_out)
		explain_short_pause(live, MAX(forecast(live, live->method), 2 * pause.limit));
	return err == -EFAULT && pause.ran_out ? -EAGAIN : err;
}

static int look_once(struct live_census *live)
{
	struct memory_image *image = &live->work.heap.image;
	int err = 0;

	switch (live->method) {
	case COPY_STOPPED:
		if (image->buffer_size < image->written || image->buffer_size > buffer_size(image))
			err = memory_image_reserve(image, buffer_size(image));
		if (!err)
			err = pause_for(live, copy_job);
		if (err == -ENOBUFS) {
			live->must_stream = live->is_last_look;
			memory_image_drop_contents(image);
			return -EAGAIN;
		}
		return err ? err : analyse(live);
	case STREAM_STOPPED:
		return pause_for(live, stream_job);
	default:
		/* The threads' registers tell which memory is their stacks. */
		if (2 * live->stop_time <= live->work.options->max_pause)
			err = pause_for(live, NULL);
		return err ? err : stream_job(live);
	}
}

static int look(struct live_census *live, int (*step)(struct census_work *work))
{
	int err = -EAGAIN;

	live->step = step;
	for (int looks = 1; err == -EAGAIN; looks++) {
		if (looks > 1)
			clock_sleep(BETWEEN_LOOKS);
		live->is_last_look = looks >= MAX_LOOKS;
		heap_map_release(&live->work.heap.map);
		err = choose_method(live);
		if (!err)
			err = look_once(live);
	}
	/* A process that ends under a stream leaves zeros, and no error. */
	return err || !thread_is_ending(live->tid) ? err : -ESRCH;
}

static bool is_exact(const struct live_census *live)
{
	const struct process_heap *heap = &live->work.heap;

	return !live->ran.text[0] && !heap->map.doubt[0] && !heap_map_is_sample(&heap->map) &&
	       !heap->image.failure;
}

static int confirm_if_exact(struct census_work *work)
{
	struct live_census *live = container_of(work, struct live_census, work);
	int err;

	if (!is_exact(live))
		return 0;
	err = shared_files_of_process(&work->heap.image.shared_files, live->tid);
	return err ? err : census_confirm(work);
}

static int note_limits(struct live_census *live)
{
	struct census_work *work = &live->work;
	const struct heap_map *map = &work->heap.map;

	if (live->ran.text[0] && !map->has_other_allocator && !heap_map_is_sample(map))
		return census_lacks(work, MISSING_STOP,
				    "nothing can be called unreachable while the process runs: %s",
				    live->ran.text);
	if (work->heap.image.failure && !live->ran.text[0])
		return census_lacks(
			work, MISSING_SCAN,
			"some of the memory cannot be read, and a pointer may be there");
	if (work->heap.doubt && !map->doubt[0])
		return census_lacks(work, MISSING_SCAN, "%s", work->heap.doubt);
	return census_note_doubts(work);
}

static int take_census(struct live_census *live)
{
	struct census_work *work = &live->work;
	int err = look(live, census_survey);
	size_t held_rows;

	if (err)
		return err;
	held_rows = work->profile->row_count;
	work->profile->census.is_estimate |= !is_exact(live);
	if (is_exact(live) && work->suspects.block_count) {
		/* A process that somebody else has stopped looks the same both times. */
		work->may_be_in_transit = thread_state(live->tid) == THREAD_STOPPED &&
					  memory_image_has_busy_thread(&work->heap.image);
		clock_sleep(BETWEEN_STEPS);
		err = look(live, confirm_if_exact);
	}
	if (!err && !is_exact(live)) {
		census_drop_rows(work, held_rows);
		err = census_leave_unconfirmed(work);
	}
	work->profile->census.pid = (uint32_t)live->pid;
	work->profile->census.pause = live->longest_pause;
	return err ? err : note_limits(live);
}

static int finish(struct live_census *live, uint64_t wall_time, struct profile **profile)
{
	const struct process_files *files = &live->work.heap.image.files;
	char host[HOST_NAME_MAX + 1] = "";
	const char *program = "a process";

	for (size_t i = 0; i < files->count; i++) {
		if (files->files[i].is_program)
			program = files->files[i].file->module->path;
	}
	if (!gethostname(host, sizeof(host) - 1))
		live->work.profile->origin.host =
			stack_table_string(live->work.options->stacks, host, strlen(host));
	return census_work_finish(&live->work, program, wall_time, profile);
}

int census_of_process(const struct census_options *options, pid_t pid, struct profile **profile,
		      struct error *error)
{
	/* Our memory must not be what gets the process killed. */
	uint64_t left = memory_left_beside(pid), wall_time = clock_read(CLOCK_REALTIME);
	struct live_census live = {
		.pid = pid,
		.start_time = thread_stat(pid, STAT_START_TIME),
		.error = error,
		.memory = MIN(options->max_memory, left - left / RESERVE_SHARE),
	};
	int err = census_work_open(&live.work, options);

	if (!err)
		err = take_census(&live);
	if (!err)
		err = finish(&live, wall_time, profile);
	census_work_close(&live.work);
	return err ? explain_failure(&live, err) : 0;
}
