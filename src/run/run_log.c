/* A warning may come in the middle of an event, or from the worker, so its own event comes later.
 */
#include "run_log.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "util/base.h"

#define MAX_WAITING_MESSAGES 64

struct run_log {
	struct log notes, warnings;
	pthread_mutex_t lock; /* for the next two */
	char *kept[MAX_WARNINGS_KEPT];
	size_t count;
	size_t delivered;
};

static int print_later(void *text, struct error *error UNUSED)
{
	log_printf(&console_log, "%s", (const char *)text);
	free(text);
	return 0;
}

static void print(const struct run *run, const char *text)
{
	char *copy;

	if (console_is_writable() || !run->worker || run->stopped) {
		log_printf(&console_log, "%s", text);
		return;
	}
	copy = worker_backlog(run->worker, print_later) < MAX_WAITING_MESSAGES ? strdup(text) :
										 NULL;
	if (copy && worker_submit(run->worker, print_later, copy))
		free(copy);
}

static void keep(struct run_log *log, const char *text)
{
	pthread_mutex_lock(&log->lock);
	if (log->count < ARRAY_SIZE(log->kept) && (log->kept[log->count] = strdup(text)))
		log->count++;
	pthread_mutex_unlock(&log->lock);
}

/* While a monitor chooses its events, its notes tell what those will miss. */
static void say_note(void *context, const char *text)
{
	const struct run *run = context;

	if (!run->scanner.source)
		keep(run->log, text);
	if (!run->options->quiet)
		print(run, text);
}

static void say_warning(void *context, const char *text)
{
	const struct run *run = context;

	keep(run->log, text);
	print(run, text);
}

int run_log_open(struct run *run)
{
	run->log = malloc(sizeof(*run->log));
	if (!run->log)
		return -ENOMEM;
	*run->log = (struct run_log){ { say_note, run },
				      { say_warning, run },
				      PTHREAD_MUTEX_INITIALIZER };
	run->notes = &run->log->notes;
	run->warnings = &run->log->warnings;
	return 0;
}

void run_log_close(struct run *run)
{
	for (size_t i = 0; run->log && i < run->log->count; i++)
		free(run->log->kept[i]);
	free(run->log);
}

int run_log_deliver(struct run *run)
{
	struct run_log *log = run->log;
	size_t count;
	int err = 0;

	pthread_mutex_lock(&log->lock);
	count = log->count;
	pthread_mutex_unlock(&log->lock);
	/* Dated at the start, so that it moves no clock and holds at any --at. */
	while (!err && log->delivered < count)
		err = run_take(run, &(struct event){ run->source->origin.started, EVENT_WARNING,
						     .text = log->kept[log->delivered++] });
	return err;
}
