// SPDX-License-Identifier: GPL-2.0
/* A warning may come in the middle of an event, or from the worker, so its event comes later. */
#include "run_log.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "util/base.h"

#define MAX_WAITING_MESSAGES 64

struct kept_warning {
	char *text;
	bool is_missing; /* It tells of missing evidence, for `reason`. */
	enum missing_reason reason;
};

struct run_log {
	struct log notes, warnings;
	pthread_mutex_t lock; /* It guards the next three members. */
	struct kept_warning kept[MAX_WARNINGS_KEPT];
	size_t count;
	uint32_t missing; /* These reasons hold now. */
	size_t delivered;
	uint32_t delivered_missing; /* These reasons hold by the events so far. */
	uint32_t delivered_over; /* By those events, the causes of these have ended. */
};

static int print_later(void *text, struct error *error UNUSED)
{
	log_printf(&console_log, "%s", (const char *)text);
	return 0;
}

static void print(const struct run *run, const char *text)
{
	if (console_is_writable() || !run->worker || run->stopped)
		log_printf(&console_log, "%s", text);
	else if (worker_backlog(run->worker, print_later) < MAX_WAITING_MESSAGES)
		worker_submit_copy(run->worker, print_later, text, strlen(text) + 1);
}

static void keep(struct run_log *log, const char *text, struct kept_warning warning)
{
	pthread_mutex_lock(&log->lock);
	if (log->count < ARRAY_SIZE(log->kept) && (warning.text = strdup(text)))
		log->kept[log->count++] = warning;
	pthread_mutex_unlock(&log->lock);
}

/* While a monitor chooses its events, its notes tell what those will miss. */
static void say_note(void *context, const char *text)
{
	const struct run *run = context;

	if (!run->pump.source)
		keep(run->log, text, (struct kept_warning){ 0 });
	if (!run->options->quiet)
		print(run, text);
}

static void say_warning(void *context, const char *text)
{
	const struct run *run = context;

	keep(run->log, text, (struct kept_warning){ 0 });
	print(run, text);
}

static void set_missing(void *context, enum missing_reason reason, bool holds, const char *text)
{
	const struct run *run = context;

	pthread_mutex_lock(&run->log->lock);
	missing_update(&run->log->missing, reason, holds);
	pthread_mutex_unlock(&run->log->lock);
	if (!text)
		return;
	keep(run->log, text, (struct kept_warning){ .is_missing = true, .reason = reason });
	print(run, text);
}

static uint32_t get_missing(void *context)
{
	const struct run *run = context;
	uint32_t missing;

	pthread_mutex_lock(&run->log->lock);
	missing = run->log->missing;
	pthread_mutex_unlock(&run->log->lock);
	return missing;
}

int run_log_open(struct run *run)
{
	run->log = malloc(sizeof(*run->log));
	if (!run->log)
		return -ENOMEM;
	*run->log = (struct run_log){ { say_note, run },
				      { say_warning, run, set_missing, get_missing },
				      PTHREAD_MUTEX_INITIALIZER };
	run->notes = &run->log->notes;
	run->warnings = &run->log->warnings;
	return 0;
}

void run_log_close(struct run *run)
{
	for (size_t i = 0; run->log && i < run->log->count; i++)
		free(run->log->kept[i].text);
	free(run->log);
}

/* These events are dated at the start, so that they move no clock and hold at any --at. */
static int deliver_missing(struct run *run, enum missing_reason reason, bool holds,
			   const char *text)
{
	struct event event = { .time = run->source->origin.started,
			       .kind = EVENT_MISSING,
			       .missing = { .reason = reason, .withdrawn = !holds, .text = text } };

	if (holds && run->source->missing_over & missing_bit(reason))
		event.flags = EVENT_CAUSE_ENDED;
	missing_update(&run->log->delivered_missing, reason, holds);
	missing_update(&run->log->delivered_over, reason, event.flags);
	return run_take(run, &event);
}

static int deliver_warning(struct run *run, const struct kept_warning *warning)
{
	struct event event = { .time = run->source->origin.started,
			       .kind = EVENT_WARNING,
			       .warning.text = warning->text };

	if (warning->is_missing)
		return deliver_missing(run, warning->reason, true, warning->text);
	return run_take(run, &event);
}

int run_log_deliver(struct run *run)
{
	struct run_log *log = run->log;
	uint32_t missing, changed;
	size_t count;
	int err = 0;

	pthread_mutex_lock(&log->lock);
	count = log->count;
	missing = log->missing;
	pthread_mutex_unlock(&log->lock);
	while (!err && log->delivered < count)
		err = deliver_warning(run, &log->kept[log->delivered++]);
	/* A reason may have been withdrawn, be over, or have come with no warning that we have
	 * kept. */
	changed = missing ^ log->delivered_missing;
	changed |= (missing & run->source->missing_over) ^ log->delivered_over;
	for (enum missing_reason reason = 0; !err && reason < MISSING_REASONS; reason++) {
		if (changed & missing_bit(reason))
			err = deliver_missing(run, reason, missing & missing_bit(reason), NULL);
	}
	return err;
}
