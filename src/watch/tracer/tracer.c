// SPDX-License-Identifier: GPL-2.0
/* Runs a monitor with the command line that a user would give it, and with our own consumer. */
#include "tracer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "account_loop.h"
#include "cli/console.h"
#include "output/output.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "watch/channel.h"
#include "watch_consumer.h"

struct command_line {
	char **words;
	size_t count, capacity;
	bool has_failed;
};

__attribute__((format(printf, 2, 3))) static void add_word(struct command_line *line,
							   const char *format, ...)
{
	va_list arguments;

	/* A NULL follows the last word. */
	line->has_failed |= ARRAY_RESERVE(line->words, line->capacity, line->count + 2) != 0;
	va_start(arguments, format);
	if (!line->has_failed && vasprintf(&line->words[line->count], format, arguments) >= 0)
		line->count++;
	else
		line->has_failed = true;
	va_end(arguments);
}

static void add_list(struct command_line *line, const char *option, const struct option_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		add_word(line, "--%s=%s", option, list->items[i]);
}

static void add_show_options(struct command_line *line, const struct watch_options *options)
{
	add_list(line, "suppress", &options->suppress);
	add_list(line, "allocator", &options->allocators);
	add_list(line, "debug-dir", &options->debug_dirs);
}

static int parse_line(const struct command_line *line, const struct option_group *const *groups,
		      struct arguments *arguments, struct error *error)
{
	if (line->has_failed)
		return -ENOMEM;
	return arguments_parse(arguments, groups, false, (int)line->count, line->words, error);
}

static void command_line_release(struct command_line *line)
{
	for (size_t i = 0; i < line->count; i++)
		free(line->words[i]);
	free(line->words);
}

int tracer_check(const struct watch_options *options, struct error *error)
{
	static const struct option_group *const groups[] = { &output_show_group, NULL };
	struct command_line line = { 0 };
	struct arguments arguments = { 0 };
	struct output *output = NULL;
	int err;

	add_word(&line, "watch");
	add_show_options(&line, options);
	err = parse_line(&line, groups, &arguments, error);
	if (!err)
		err = output_open(&output, &arguments, error);
	output_close(output);
	arguments_release(&arguments);
	command_line_release(&line);
	return err;
}

static const struct monitor *monitor_called(const char *name)
{
	const struct monitor *const *monitor = monitors;

	while (!str_equal((*monitor)->name, name))
		monitor++;
	return *monitor;
}

/* The engine is named, so that a target which declines it never gets uprobes. */
static int trace(const struct tracer_job *job, struct publisher *publisher, struct error *error)
{
	const struct monitor *plain = monitor_called(job->pids->count ? "heap" : "kmemleak");
	struct command_line line = { 0 };
	struct arguments arguments = { 0 };
	struct watch_monitor monitor;
	struct command command;
	int result;

	watch_monitor_init(&monitor, plain, job, publisher);
	run_make_command(&monitor.monitor, &command);
	add_word(&line, "%s", plain->name);
	add_word(&line, "--quiet");
	add_word(&line, "--sample=%" PRIu64, job->options->sample_interval);
	add_word(&line, "--max-memory=%" PRIu64, job->options->max_memory);
	add_show_options(&line, job->options);
	add_word(&line, job->pids->count ? "--engine=inject" : "--preset=slab,pages");
	if (job->pids->count && job->options->mmap)
		add_word(&line, "--mmap");
	for (size_t i = 0; i < job->pids->count; i++)
		add_word(&line, "--pids=%d", job->pids->ids[i]);
	result = parse_line(&line, command.groups, &arguments, error);
	if (!result)
		result = command.run(&command, &arguments, error);
	if (result < 0 && !error->text[0])
		error_write(error, false, "%s", strerror(-result));
	arguments_release(&arguments);
	command_line_release(&line);
	return result;
}

/* The engines suggest an option that only "heap" has. */
static void correct_advice(struct error *error)
{
	char *advice = strstr(error->text, "\n  --engine uprobe");

	if (!advice)
		return;
	*advice = '\0';
	error_append(error,
		     "\n  watch never uses uprobes; \"perf-prof heap -p PID\" can, for a while");
}

static int be_tracer(const void *context)
{
	const struct tracer_job *job = context;
	struct publisher publisher = publisher_make(job->name, job->options);
	struct error error = { 0 };
	int result = trace(job, &publisher, &error);

	if (result < 0 && !job->pids->count && !publisher.has_published)
		result = account_loop_run(job->options, &publisher, &error);
	correct_advice(&error);
	if (result < 0)
		publisher_tell_failure(result, error.text[0] ? error.text : strerror(-result));
	return result ? EXIT_FAILED : EXIT_OK;
}

int tracer_start(struct child_process *child, const struct tracer_job *job, int state)
{
	return child_process_start(child, "watch-tracer", state, be_tracer, job);
}

int tracer_introduce(const struct child_process *child, pid_t pid)
{
	return channel_send(child->channel, &pid, sizeof(pid), (int[]){ -1, -1 });
}
