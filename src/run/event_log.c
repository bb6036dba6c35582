// SPDX-License-Identifier: GPL-2.0
/* A batch holds copies of events, each followed by its payload. */
#include "event_log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "reports/frame.h"
#include "util/base.h"
#include "util/clock.h"

/* Events that wait to be printed may take this share of --max-memory. */
#define BACKLOG_SHARE 8

struct print_job {
	struct event_log *log;
	struct buffer batch;
};

static void print_event(const struct event_log *log, const struct event *event, const void *payload)
{
	const struct origin *origin = &log->run->source->origin;

	if (event->payload_size && origin->print_payload) {
		origin->print_payload(origin->context, payload, event->payload_size, log->out);
	} else {
		fprintf(log->out, "%7" PRIu32 " %" PRIu64 ".%06" PRIu64 ": %s 0x%" PRIx64,
			event->tid, event->time / SECOND, event->time % SECOND / MICROSECOND,
			event->kind == EVENT_ALLOC ? "alloc" : "free", event->address);
		if (event->size)
			fprintf(log->out, " size=%" PRIu64, event->size);
	}
	fputc('\n', log->out);
	if ((log->stacks || event->kind == EVENT_FREE) && event->stack &&
	    event->stack->detail == STACK_FULL) {
		stack_name(event->stack);
		stack_print(log->out, event->stack, false);
	}
}

static int print_batch(void *data, struct error *error UNUSED)
{
	struct print_job *job = data;
	struct event_log *log = job->log;
	struct event event;

	for (size_t at = 0; at < job->batch.size && !ferror(log->out);
	     at += sizeof(event) + event.payload_size) {
		memcpy(&event, job->batch.bytes + at, sizeof(event));
		print_event(log, &event, job->batch.bytes + at + sizeof(event));
	}
	if ((fflush(log->out) || ferror(log->out)) && !log->failure)
		log->failure = error_from_errno();
	log->waiting -= job->batch.capacity;
	free(job->batch.bytes);
	return 0;
}

int event_log_add(struct event_log *log, const struct event *event)
{
	if (log->waiting + log->batch.size > log->run->max_memory / BACKLOG_SHARE) {
		log->left_out++;
		return 0;
	}
	buffer_put(&log->batch, event, sizeof(*event));
	buffer_put(&log->batch, event->payload, event->payload_size);
	return log->batch.failed ? -ENOMEM : 0;
}

int event_log_flush(struct event_log *log)
{
	struct print_job job = { log, log->batch };

	if (log->left_out && log->run->stopped)
		log_printf(log->run->warnings,
			   "%" PRIu64
			   " events were not printed, since the output could not keep up\n"
			   "  write it to a file with -o, or raise --max-memory",
			   log->left_out);
	if (!log->batch.size)
		return 0;
	log->waiting += log->batch.capacity;
	log->batch = (struct buffer){ 0 };
	if (!worker_submit_copy(log->run->worker, print_batch, &job, sizeof(job)))
		return 0;
	free(job.batch.bytes);
	return -ENOMEM;
}
