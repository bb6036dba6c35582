// SPDX-License-Identifier: GPL-2.0
/*
 * Hands batches of events to the worker. The tracing thread never waits for the disk: when too
 * many batches are waiting, events are left out, and the recording holds a gap in their place.
 */
#include "recorder.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "formats/recording.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/outfile.h"

#define FLUSH_PERIOD (500 * MILLISECOND)
#define MAX_WAITING_BATCHES 256

struct recorder {
	/* These belong to the tracing thread. */
	struct worker *worker;
	struct recording_encoder *encoder;
	uint64_t next_flush;
	bool behind;
	struct event gap; /* what has been left out while behind */
	uint64_t left_out;

	/* These are set before the job that reads them is submitted. */
	const char *path;
	struct origin origin;
	bool lists_objects;
	uint64_t end_time;

	/* These belong to the worker. */
	struct outfile file;
	struct recording_writer *writer;
	atomic_bool failed;
};

struct batch_job {
	struct recorder *recorder;
	struct recording_batch *batch;
};

int recorder_open(struct recorder **result, const char *path, struct error *error)
{
	int err = outfile_check(path, error);

	if (err)
		return err;
	*result = calloc(1, sizeof(**result));
	if (!*result)
		return -ENOMEM;
	(*result)->path = path;
	return 0;
}

void recorder_close(struct recorder *recorder)
{
	if (!recorder)
		return;
	recording_encoder_free(recorder->encoder);
	recording_writer_free(recorder->writer);
	outfile_abandon(&recorder->file);
	free(recorder);
}

/* Ends one of the worker's jobs. If that has failed, it also ends the recording. */
static int conclude(struct recorder *recorder, int err, struct error *error)
{
	if (!err)
		return 0;
	if (!error->text[0])
		error_write(error, false, "cannot write %s: %s", recorder->path, strerror(-err));
	error_append(error, "\n  the recording ends here, and the run goes on");
	if (recorder->file.stream && !recorder->file.temporary)
		error_append(error, "; \"perf-prof report\" reads what was written");
	outfile_abandon(&recorder->file);
	recorder->failed = true;
	return err;
}

static int write_beginning(void *data, struct error *error)
{
	struct recorder *recorder = data;
	int err = outfile_open(&recorder->file, recorder->path, OUTFILE_PRIVATE, error);

	if (!err)
		err = recording_begin(&recorder->writer, recorder->file.stream, &recorder->origin,
				      recorder->lists_objects);
	return conclude(recorder, err ? err : outfile_publish(&recorder->file, error), error);
}

static int write_batch(void *data, struct error *error)
{
	struct batch_job *job = data;
	struct recorder *recorder = job->recorder;
	int err = recorder->failed ? 0 : recording_write(recorder->writer, job->batch);

	recording_batch_free(job->batch);
	return conclude(recorder, err, error);
}

static int write_end(void *data, struct error *error)
{
	struct recorder *recorder = data;
	int err;

	if (recorder->failed)
		return 0;
	err = recording_end(recorder->writer, recorder->end_time);
	return conclude(recorder, err ? err : outfile_commit(&recorder->file, error), error);
}

int recorder_start(struct recorder *recorder, struct worker *worker, const struct origin *origin,
		   bool lists_objects)
{
	recorder->worker = worker;
	recorder->origin = *origin;
	recorder->lists_objects = lists_objects;
	recorder->encoder = recording_encoder_new(lists_objects && origin->print_payload);
	return recorder->encoder ? worker_submit(worker, write_beginning, recorder) : -ENOMEM;
}

static int flush(struct recorder *recorder)
{
	struct batch_job job = { recorder };

	if (!recording_pending(recorder->encoder))
		return 0;
	job.batch = recording_take(recorder->encoder);
	if (job.batch && !worker_submit_copy(recorder->worker, write_batch, &job, sizeof(job)))
		return 0;
	recording_batch_free(job.batch);
	return -ENOMEM;
}

static void leave_out(struct recorder *recorder, const struct event *event)
{
	struct event *gap = &recorder->gap;

	gap->time = MIN(gap->time, event->time);
	gap->gap.until = MAX(gap->gap.until, event->time);
	if (event->kind == EVENT_GAP) {
		gap->gap.until = MAX(gap->gap.until, event->gap.until);
		gap->gap.allocations += event->gap.allocations;
		gap->gap.frees += event->gap.frees;
	} else if (event->kind == EVENT_ALLOC) {
		gap->gap.allocations++;
	} else if (event->kind == EVENT_FREE || event->kind == EVENT_EXEC) {
		gap->gap.frees++;
	}
	if (!recorder->left_out++ && console_is_writable())
		log_printf(
			&console_log,
			"%s cannot be written as fast as events come, so some are left out of it\n"
			"  its replay will call objects uncertain; record to a faster disk, or trace less",
			recorder->path);
}

static int catch_up(struct recorder *recorder)
{
	const struct event *gap = &recorder->gap;
	struct event missing = { .time = recorder->origin.started,
				 .kind = EVENT_MISSING,
				 .missing.reason = MISSING_UNRECORDED };

	recorder->behind = false;
	if (recorder->left_out && recording_encode(recorder->encoder, &missing))
		return -ENOMEM;
	return gap->gap.allocations || gap->gap.frees ? recording_encode(recorder->encoder, gap) :
							0;
}

int recorder_take(struct recorder *recorder, const struct event *event)
{
	if (atomic_load_explicit(&recorder->failed, memory_order_relaxed))
		return 0;
	/* A replay must still learn why evidence is missing, and how the targets ended. */
	if (recorder->behind && (event->kind == EVENT_MISSING || event->kind == EVENT_ENDING))
		return recording_encode(recorder->encoder, event);
	if (recorder->behind) {
		leave_out(recorder, event);
		return 0;
	}
	if (recording_encode(recorder->encoder, event))
		return -ENOMEM;
	if (recording_pending(recorder->encoder) < RECORDING_BATCH_SIZE)
		return 0;
	recorder->behind = worker_backlog(recorder->worker, write_batch) >= MAX_WAITING_BATCHES;
	recorder->gap = (struct event){ .time = UINT64_MAX, .kind = EVENT_GAP };
	return flush(recorder);
}

int recorder_tick(struct recorder *recorder, uint64_t now)
{
	if (recorder->behind &&
	    worker_backlog(recorder->worker, write_batch) < MAX_WAITING_BATCHES / 2)
		return catch_up(recorder);
	/* While the worker is held up, small batches would only use up the room for waiting. */
	if (now < recorder->next_flush || worker_backlog(recorder->worker, write_batch))
		return 0;
	recorder->next_flush = now + FLUSH_PERIOD;
	return flush(recorder);
}

int recorder_stop(struct recorder *recorder, uint64_t end_time)
{
	recorder->end_time = end_time;
	if ((recorder->behind && catch_up(recorder)) || flush(recorder))
		return -ENOMEM;
	return worker_submit(recorder->worker, write_end, recorder);
}
