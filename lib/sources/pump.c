// SPDX-License-Identifier: GPL-2.0
/* Drains a source, at once or while the tracing thread waits for something else. */
#include "pump.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/base.h"
#include "util/clock.h"

/* Signals are not read during a wait, so a ptrace stop is noticed only this often. */
#define MAX_WAIT (10 * MILLISECOND)

struct background_job {
	int (*run)(void *data);
	void *data;
	int done, result;
};

int pump_drain(struct pump *pump, enum drain how)
{
	struct source *source = pump->source;

	if (!pump->failure)
		pump->failure = pump->before_drain(pump->sink.context);
	if (!pump->failure)
		pump->failure = source->ops->drain(source, how, &pump->sink, pump->error);
	return pump->failure;
}

int pump_wait(struct pump *pump, uint64_t deadline, int fd)
{
	struct pollfd fds[] = { { fd, POLLIN }, { pump->source->fd, POLLIN } };
	uint64_t now;

	while (!fds[0].revents && !pump->failure && (now = clock_now()) < deadline) {
		uint64_t wait = MIN(MIN(pump->source->period, MAX_WAIT), deadline - now);
		struct timespec timeout;

		if (pump->wake_time)
			wait = MIN(wait, pump->wake_time - MIN(now, pump->wake_time));
		timeout = clock_timespec(wait);
		ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
		pump_drain(pump, DRAIN_READY);
	}
	return pump->failure;
}

int pump_deliver(struct pump *pump, const struct event *event)
{
	if (!pump->failure)
		pump->failure = sink_take(&pump->sink, event);
	return pump->failure;
}

static void *run_background_job(void *context)
{
	struct background_job *job = context;

	job->result = job->run(job->data);
	eventfd_write(job->done, 1);
	return NULL;
}

int pump_run_job(struct pump *pump, int (*job)(void *data), void *data)
{
	struct background_job background = { job, data, eventfd(0, EFD_CLOEXEC) };
	pthread_t thread;

	if (background.done < 0 || pthread_create(&thread, NULL, run_background_job, &background)) {
		background.result = job(data);
	} else {
		pump_wait(pump, UINT64_MAX, background.done);
		pthread_join(thread, NULL);
	}
	close_if_open(background.done);
	return pump->failure ?: background.result;
}

static int run_submitted_job(void *context, struct error *error UNUSED)
{
	run_background_job(context);
	return 0;
}

int pump_run_naming_job(struct pump *pump, int (*job)(void *data), void *data)
{
	struct background_job background = { job, data, eventfd(0, EFD_CLOEXEC) };
	eventfd_t ignored;
	int err;

	if (background.done < 0)
		return error_from_errno();
	err = pump->submit(pump->sink.context, run_submitted_job, &background);
	if (!err) {
		/* If the source fails, the wait ends before the job does. */
		pump_wait(pump, UINT64_MAX, background.done);
		TEMP_FAILURE_RETRY(eventfd_read(background.done, &ignored));
	}
	close(background.done);
	if (err)
		return err;
	return pump->failure ?: background.result;
}
