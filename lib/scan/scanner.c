/* Keeps the rings drained during a scan: a full one would stall the target, or lose its events. */
#include "scanner.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/base.h"
#include "util/clock.h"

/* Signals are not read during a scan, so a ptrace stop is noticed only this often. */
#define MAX_WAIT (10 * MILLISECOND)

struct background_job {
	int (*run)(void *data);
	void *data;
	int done, result;
};

int scanner_drain(struct scanner *scanner, enum drain how)
{
	struct source *source = scanner->source;

	if (!scanner->failure && scanner->target && scanner->target->before_drain)
		scanner->failure = scanner->target->before_drain(scanner);
	if (!scanner->failure)
		scanner->failure = source->ops->drain(source, how, &scanner->sink, scanner->error);
	return scanner->failure;
}

int scanner_wait(struct scanner *scanner, uint64_t deadline, int fd)
{
	struct pollfd fds[] = { { fd, POLLIN }, { scanner->source->fd, POLLIN } };
	uint64_t now;

	while (!fds[0].revents && !scanner->failure && (now = clock_now()) < deadline) {
		uint64_t wait = MIN(MIN(scanner->source->period, MAX_WAIT), deadline - now);
		struct timespec timeout = clock_timespec(wait);

		ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
		scanner_drain(scanner, DRAIN_READY);
	}
	return scanner->failure;
}

int scanner_deliver(struct scanner *scanner, const struct event *event)
{
	return scanner->failure = scanner->failure ?: sink_take(&scanner->sink, event);
}

static void *run_background_job(void *context)
{
	struct background_job *job = context;

	job->result = job->run(job->data);
	eventfd_write(job->done, 1);
	return NULL;
}

int scanner_run_job(struct scanner *scanner, int (*job)(void *data), void *data)
{
	struct background_job background = { job, data, eventfd(0, EFD_CLOEXEC) };
	pthread_t thread;

	if (background.done < 0 || pthread_create(&thread, NULL, run_background_job, &background)) {
		background.result = job(data);
	} else {
		scanner_wait(scanner, UINT64_MAX, background.done);
		pthread_join(thread, NULL);
	}
	if (background.done >= 0)
		close(background.done);
	return scanner->failure ?: background.result;
}

static int run_submitted_job(void *context, struct error *error UNUSED)
{
	run_background_job(context);
	return 0;
}

int scanner_run_naming_job(struct scanner *scanner, int (*job)(void *data), void *data)
{
	struct background_job background = { job, data, eventfd(0, EFD_CLOEXEC) };
	eventfd_t ignored;
	int err;

	if (background.done < 0)
		return error_from_errno();
	err = scanner->submit(scanner->sink.context, run_submitted_job, &background);
	if (!err) {
		/* If the source fails, the wait ends before the job does. */
		scanner_wait(scanner, UINT64_MAX, background.done);
		TEMP_FAILURE_RETRY(eventfd_read(background.done, &ignored));
	}
	close(background.done);
	return err ?: scanner->failure ?: background.result;
}
