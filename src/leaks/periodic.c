// SPDX-License-Identifier: GPL-2.0
/*
 * Schedules the tasks that recur. At most one job of each task is with the
 * worker, so a slow disk or a storm of signals delays a task, and never piles up profiles.
 */
#include "periodic.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "cli/console.h"
#include "recorder.h"
#include "reports/metrics.h"
#include "reports/top_growers.h"
#include "run/run_log.h"
#include "snapshot_dir.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/outfile.h"

#define METRICS_PERIOD (5 * SECOND)
#define MIN_PERIOD (10 * MILLISECOND)
/* After a task, the tracing thread only drains, for this many times as long as the task took. */
#define REST_FACTOR 4
#define NEVER UINT64_MAX

struct periodic_options {
	const char *snapshot_dir;
	uint64_t snapshot_every, snapshot_growth, snapshot_keep;
	const char *record, *metrics;
	uint64_t interval;
};

#define FIELD(name) offsetof(struct periodic_options, name)

static const struct option_spec specs[] = {
	{ "interval", 'i', OPTION_TIME, FIELD(interval), "MS", "print the top growers this often",
	  .unit = MILLISECOND },
	{ "snapshot-dir", 0, OPTION_TEXT, FIELD(snapshot_dir), "DIR",
	  "where snapshots go (this folder); SIGUSR2 takes one" },
	{ "snapshot-every", 0, OPTION_TIME, FIELD(snapshot_every), "TIME",
	  "take a snapshot this often", .min = MIN_PERIOD },
	{ "snapshot-on-growth", 0, OPTION_SIZE, FIELD(snapshot_growth), "SIZE",
	  "take one when live memory has grown by this much", .min = 1 },
	{ "snapshot-keep", 0, OPTION_NUMBER, FIELD(snapshot_keep), "N",
	  "keep only N snapshots: the first, and the latest ones", .min = 2 },
	{ "record", 0, OPTION_TEXT, FIELD(record), "FILE",
	  "save every event, for \"report\" to replay" },
	{ "metrics", 0, OPTION_TEXT, FIELD(metrics), "FILE", "keep a Prometheus textfile current" },
	{ 0 },
};

const struct option_group periodic_group = { "Over time", specs, sizeof(struct periodic_options) };

enum task_kind {
	PERIODIC_SNAPSHOT,
	PERIODIC_GROWERS,
	PERIODIC_METRICS,
	PERIODIC_TASKS
};

struct periodic_task {
	struct periodic *periodic;
	int (*write)(struct periodic *periodic, const struct profile *profile, struct error *error);
	struct profile_request request;
	uint64_t period; /* or 0 */
	uint64_t next; /* when its timer is next due; or NEVER */
	uint64_t rested; /* it may not come again before this */
	bool wanted, planned;
	atomic_bool busy; /* the worker has a job of it */
	/*
	 * The worker has told of a failure, and has had no success since. Only the worker uses
	 * this.
	 */
	bool failing;
};

struct task_job {
	struct periodic_task *task;
	struct profile *profile;
};

struct periodic {
	struct leaks *leaks;
	const struct periodic_options *options;
	struct snapshot_dir snapshot_dir;
	FILE *text;
	struct periodic_task tasks[PERIODIC_TASKS];
	int64_t highest[SPACE_KINDS]; /* the most live bytes that any snapshot has had */
};

static int write_snapshot(struct periodic *periodic, const struct profile *profile,
			  struct error *error)
{
	return snapshot_dir_add(&periodic->snapshot_dir, profile, periodic->leaks->run->notes,
				error);
}

/* A failure to write stays in the stream, and fails the final report. */
static int write_growers(struct periodic *periodic, const struct profile *profile,
			 struct error *error UNUSED)
{
	int err;

	console_status("");
	flockfile(periodic->text);
	err = report_growers(profile, output_view(periodic->leaks->output), periodic->text);
	fflush(periodic->text);
	funlockfile(periodic->text);
	return err;
}

static int write_metrics(struct periodic *periodic, const struct profile *profile,
			 struct error *error)
{
	struct outfile file;
	int err = outfile_open(&file, periodic->options->metrics, OUTFILE_SHARED, error);

	if (!err)
		err = metrics_write(profile, file.stream);
	if (!err)
		err = outfile_commit(&file, error);
	outfile_abandon(&file);
	return err;
}

/* A disk that stays full is told of once. */
static int run_task(void *data, struct error *error)
{
	struct task_job *job = data;
	struct periodic_task *task = job->task;
	bool told = task->failing;
	int err = output_prepare(task->periodic->leaks->output, job->profile);

	if (!err)
		err = task->write(task->periodic, job->profile, error);
	profile_free(job->profile);
	task->failing = err != 0;
	task->busy = false;
	return told ? 0 : err;
}

static int submit(struct periodic_task *task, uint64_t now)
{
	struct leaks *leaks = task->periodic->leaks;
	struct task_job job = { task };

	/* The profile must know of the evidence that the latest drain or scan has missed. */
	if (run_log_deliver(leaks->run))
		return -ENOMEM;
	job.profile = matcher_profile(leaks->matcher, &task->request, now);
	if (!job.profile)
		return -ENOMEM;
	job.profile->origin.traits |= ORIGIN_VERDICTS;
	task->wanted = task->planned = false;
	task->busy = true;
	if (!worker_submit_copy(leaks->run->worker, run_task, &job, sizeof(job)))
		return 0;
	profile_free(job.profile);
	return -ENOMEM;
}

static int register_file(struct leaks *leaks, const char *option, const char *path,
			 struct error *error)
{
	if (path && outfile_is_stdout(path))
		return error_usage(
			error,
			"--%s cannot share stdout with reports and the command\n"
			"  name a file; or, for a pipe, /dev/fd/3 with \"3>&1 >report.txt\"",
			option);
	return path ? output_register_path(leaks->output, path, PATH_WRITE, error) : 0;
}

static int check_options(const struct periodic_options *options, const struct origin *origin,
			 struct error *error)
{
	if (options->snapshot_dir && !*options->snapshot_dir)
		return error_usage(error, "the name of the --snapshot-dir is empty");
	if (options->snapshot_growth && !(origin->traits & ORIGIN_SIZES))
		return error_usage(error,
				   "--snapshot-on-growth needs sizes, and these events have none\n"
				   "  give each --alloc event a size=, or use --snapshot-every");
	return 0;
}

static bool snapshots_by_itself(const struct periodic_options *options)
{
	return options->snapshot_every || options->snapshot_growth;
}

bool periodic_records(const struct arguments *arguments)
{
	const struct periodic_options *options = arguments_of(arguments, &periodic_group);

	return options->record != NULL;
}

int periodic_open(struct periodic **result, struct leaks *leaks, struct error *error)
{
	const struct periodic_options *options =
		arguments_of(leaks->run->arguments, &periodic_group);
	struct periodic *periodic = *result = calloc(1, sizeof(*periodic));
	int err = check_options(options, &leaks->run->source->origin, error);

	if (err || !periodic)
		return err ? err : -ENOMEM;
	periodic->leaks = leaks;
	periodic->options = options;
	periodic->snapshot_dir =
		(struct snapshot_dir){ options->snapshot_dir ?: ".", options->snapshot_keep };
	/* The folder comes first, since the other files may be in it. */
	if (options->snapshot_dir || snapshots_by_itself(options))
		err = snapshot_dir_open(&periodic->snapshot_dir, error);
	if (!err)
		err = register_file(leaks, "metrics", options->metrics, error);
	if (!err)
		err = register_file(leaks, "record", options->record, error);
	if (!err && options->metrics)
		err = outfile_check(options->metrics, error);
	if (!err && options->record)
		err = recorder_open(&leaks->recorder, options->record, error);
	return err;
}

void periodic_close(struct periodic *periodic)
{
	if (periodic && periodic->leaks) {
		snapshot_dir_release(&periodic->snapshot_dir);
		recorder_close(periodic->leaks->recorder);
	}
	free(periodic);
}

int periodic_start(struct periodic *periodic)
{
	const struct periodic_options *options = periodic->options;
	struct periodic_task *tasks = periodic->tasks;
	struct leaks *leaks = periodic->leaks;
	const struct profile_request *request = &output_needs(leaks->output)->request;
	uint64_t now = clock_now();

	tasks[PERIODIC_SNAPSHOT].write = write_snapshot;
	tasks[PERIODIC_SNAPSHOT].period = options->snapshot_every;
	tasks[PERIODIC_SNAPSHOT].request = *request;
	tasks[PERIODIC_SNAPSHOT].request.objects = false;
	tasks[PERIODIC_GROWERS].write = write_growers;
	tasks[PERIODIC_GROWERS].period = options->interval;
	tasks[PERIODIC_METRICS].write = write_metrics;
	if (options->metrics) {
		tasks[PERIODIC_METRICS].period =
			options->interval ? MIN(options->interval, METRICS_PERIOD) : METRICS_PERIOD;
		tasks[PERIODIC_METRICS].wanted = true;
	}
	for (struct periodic_task *task = tasks; task < tasks + PERIODIC_TASKS; task++) {
		task->periodic = periodic;
		task->next = task->period ? now + task->period : NEVER;
	}
	if (options->interval)
		periodic->text = output_stream(leaks->output);
	if (!leaks->recorder)
		return 0;
	return recorder_start(leaks->recorder, leaks->run->worker, &leaks->run->source->origin,
			      leaks->list_objects);
}

void periodic_ask_for_snapshot(struct periodic *periodic)
{
	periodic->tasks[PERIODIC_SNAPSHOT].wanted = true;
}

static uint64_t next_deadline(const struct periodic *periodic, uint64_t now)
{
	uint64_t deadline = NEVER;

	for (const struct periodic_task *task = periodic->tasks;
	     task < periodic->tasks + PERIODIC_TASKS; task++) {
		uint64_t ready = MAX(task->rested, task->busy ? now + MIN_PERIOD : 0);

		deadline = MIN(deadline, task->wanted ? ready : task->next);
	}
	return deadline;
}

/* Marks the tasks that are due, and tells whether there is any. */
static bool plan(struct periodic *periodic, uint64_t now)
{
	bool any = false;

	for (struct periodic_task *task = periodic->tasks; task < periodic->tasks + PERIODIC_TASKS;
	     task++) {
		/* Turns that were missed are not made up for. */
		if (now >= task->next) {
			task->wanted = true;
			task->next = now + task->period - (now - task->next) % task->period;
		}
		task->planned = task->wanted && !task->busy && now >= task->rested;
		any |= task->planned;
	}
	return any;
}

/* Growth is measured from the highest level so far, so that a sawtooth does not fill the disk. */
static void follow_growth(struct periodic *periodic)
{
	struct periodic_task *task = &periodic->tasks[PERIODIC_SNAPSHOT];
	struct live_stats stats = matcher_stats(periodic->leaks->matcher);

	for (enum space_kind space = 0; space < SPACE_KINDS; space++) {
		int64_t live = stats.live[space].bytes, *highest = &periodic->highest[space];

		if (live > *highest &&
		    (uint64_t)(live - *highest) >= periodic->options->snapshot_growth)
			task->wanted = true;
		if (task->planned)
			*highest = MAX(*highest, live);
	}
}

int periodic_tick(struct periodic *periodic, uint64_t now)
{
	struct run *run = periodic->leaks->run;
	struct recorder *recorder = periodic->leaks->recorder;

	if (plan(periodic, now) && run_catch_up(run, periodic->tasks[PERIODIC_SNAPSHOT].planned))
		return run->pump.failure;
	if (periodic->options->snapshot_growth)
		follow_growth(periodic);
	for (struct periodic_task *task = periodic->tasks; task < periodic->tasks + PERIODIC_TASKS;
	     task++) {
		uint64_t done;

		if (!task->planned)
			continue;
		if (submit(task, clock_now()))
			return -ENOMEM;
		done = clock_now();
		task->rested = done + MAX(REST_FACTOR * (done - now), MIN_PERIOD / 2);
	}
	run->next_tick = MIN(run->next_tick, next_deadline(periodic, clock_now()));
	return recorder ? recorder_tick(recorder, clock_now()) : 0;
}

int periodic_stop(struct periodic *periodic, uint64_t now)
{
	struct periodic_task *snapshot = &periodic->tasks[PERIODIC_SNAPSHOT];
	struct leaks *leaks = periodic->leaks;
	int err = leaks->recorder ? recorder_stop(leaks->recorder, now) : 0;

	if (!err && (snapshot->wanted || snapshots_by_itself(periodic->options)))
		err = submit(snapshot, now);
	if (!err && periodic->options->metrics)
		err = submit(&periodic->tasks[PERIODIC_METRICS], now);
	return err;
}
