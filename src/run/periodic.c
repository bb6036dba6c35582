/*
 * Schedules the chores that come round again and again. At most one job of each chore is with the
 * worker, so a slow disk or a storm of signals delays a chore, and never piles up profiles.
 */
#include "periodic.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "matcher/matcher.h"
#include "recorder.h"
#include "reports/metrics.h"
#include "reports/top_growers.h"
#include "run.h"
#include "snapshot_dir.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/outfile.h"

#define METRICS_PERIOD (5 * SECOND)
#define SHORTEST_PERIOD (10 * MILLISECOND)
/* After a chore, the tracing thread has this many times its cost for draining alone. */
#define REST_FACTOR 4
#define NEVER UINT64_MAX

struct watch_options {
	const char *snapshot_dir;
	uint64_t snapshot_every, snapshot_growth, snapshot_keep;
	const char *record, *metrics;
	uint64_t interval;
};

#define FIELD(name) offsetof(struct watch_options, name)

static const struct option_spec specs[] = {
	{ "interval", 'i', OPTION_TIME, FIELD(interval), "MS", "print the top growers this often",
	  .unit = MILLISECOND },
	{ "snapshot-dir", 0, OPTION_TEXT, FIELD(snapshot_dir), "DIR",
	  "where snapshots go (this folder); SIGUSR2 takes one" },
	{ "snapshot-every", 0, OPTION_TIME, FIELD(snapshot_every), "TIME",
	  "take a snapshot this often", .min = SHORTEST_PERIOD },
	{ "snapshot-on-growth", 0, OPTION_SIZE, FIELD(snapshot_growth), "SIZE",
	  "take one when this much more is live than at any before", .min = 1 },
	{ "snapshot-keep", 0, OPTION_NUMBER, FIELD(snapshot_keep), "N",
	  "keep only N snapshots: the first, and the latest ones", .min = 2 },
	{ "record", 0, OPTION_TEXT, FIELD(record), "FILE",
	  "save every event, for \"report\" to replay" },
	{ "metrics", 0, OPTION_TEXT, FIELD(metrics), "FILE", "keep a Prometheus textfile current" },
	{ 0 },
};

const struct option_group watch_group = { "Over time", specs, sizeof(struct watch_options) };

enum chore_kind {
	CHORE_SNAPSHOT,
	CHORE_GROWERS,
	CHORE_METRICS,
	CHORES
};

struct chore {
	struct watch *watch;
	int (*write)(struct watch *watch, const struct profile *profile, struct error *error);
	struct profile_request request;
	uint64_t period; /* or 0 */
	uint64_t next; /* by the timer; or NEVER */
	uint64_t rested; /* it may not come again before this */
	bool wanted, planned;
	atomic_bool busy; /* the worker has a job of it */
	bool failing; /* the worker's: it has told of a failure, and had no success since */
};

struct chore_job {
	struct chore *chore;
	struct profile *profile;
};

struct watch {
	struct run *run;
	const struct watch_options *options;
	struct album *album;
	FILE *text;
	struct chore chores[CHORES];
	uint64_t planned_at;
	int64_t highest[SPACE_KINDS]; /* live bytes, of all snapshots so far */
};

static int write_snapshot(struct watch *watch, const struct profile *profile, struct error *error)
{
	return album_add(watch->album, profile, watch->run->options->quiet ? NULL : &console_notes,
			 error);
}

/* A failure to write stays in the stream, and fails the final report. */
static int write_growers(struct watch *watch, const struct profile *profile,
			 struct error *error UNUSED)
{
	int err;

	console_status("");
	flockfile(watch->text);
	err = report_growers(profile, output_view(watch->run->output), watch->text);
	fflush(watch->text);
	funlockfile(watch->text);
	return err;
}

static int write_metrics(struct watch *watch, const struct profile *profile, struct error *error)
{
	struct outfile file;
	int err = outfile_open(&file, watch->options->metrics, OUTFILE_SHARED, error);

	if (!err)
		err = metrics_write(profile, file.stream);
	if (!err)
		err = outfile_commit(&file, error);
	outfile_abandon(&file);
	return err;
}

/* A disk that stays full is told of once. */
static int run_chore(void *data, struct error *error)
{
	struct chore_job *job = data;
	struct chore *chore = job->chore;
	bool told = chore->failing;
	int err = output_prepare(chore->watch->run->output, job->profile);

	if (!err)
		err = chore->write(chore->watch, job->profile, error);
	profile_free(job->profile);
	free(job);
	chore->failing = err != 0;
	chore->busy = false;
	return told ? 0 : err;
}

static int submit(struct chore *chore, uint64_t now)
{
	struct run *run = chore->watch->run;
	struct chore_job *job = malloc(sizeof(*job));

	if (!job)
		return -ENOMEM;
	*job = (struct chore_job){ chore, matcher_profile(run->matcher, &chore->request, now) };
	if (job->profile) {
		job->profile->origin.traits |= ORIGIN_VERDICTS;
		job->profile->incomplete |= run_is_incomplete(run);
		chore->wanted = chore->planned = false;
		chore->busy = true;
		if (!worker_submit(run->worker, run_chore, job))
			return 0;
	}
	profile_free(job->profile);
	free(job);
	return -ENOMEM;
}

static int claim_file(struct run *run, const char *option, const char *path, struct error *error)
{
	if (path && outfile_is_stdout(path))
		return error_usage(
			error,
			"--%s cannot share stdout with reports and the command\n"
			"  name a file; or, for a pipe, /dev/fd/3 with \"3>&1 >report.txt\"",
			option);
	return path ? output_claim(run->output, path, CLAIM_WRITE, error) : 0;
}

static int check_options(const struct watch_options *options, const struct origin *origin,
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

static bool snapshots_by_itself(const struct watch_options *options)
{
	return options->snapshot_every || options->snapshot_growth;
}

bool watch_records(const struct arguments *arguments)
{
	const struct watch_options *options = arguments_of(arguments, &watch_group);

	return options->record != NULL;
}

int watch_open(struct watch **result, struct run *run, const struct arguments *arguments,
	       struct error *error)
{
	const struct watch_options *options = arguments_of(arguments, &watch_group);
	struct watch *watch = *result = calloc(1, sizeof(*watch));
	int err = check_options(options, &run->plan.source->origin, error);

	if (err || !watch)
		return err ? err : -ENOMEM;
	watch->run = run;
	watch->options = options;
	watch->album = album_new(options->snapshot_dir ? options->snapshot_dir : ".",
				 options->snapshot_keep);
	if (!watch->album)
		return -ENOMEM;
	/* The folder comes first, since the other files may be in it. */
	if (options->snapshot_dir || snapshots_by_itself(options))
		err = album_open(watch->album, error);
	if (!err)
		err = claim_file(run, "metrics", options->metrics, error);
	if (!err)
		err = claim_file(run, "record", options->record, error);
	if (!err && options->metrics)
		err = outfile_check(options->metrics, error);
	if (!err && options->record)
		err = recorder_open(&run->recorder, options->record, error);
	return err;
}

void watch_close(struct watch *watch)
{
	if (watch && watch->run) {
		album_free(watch->album);
		recorder_close(watch->run->recorder);
	}
	free(watch);
}

int watch_start(struct watch *watch)
{
	const struct watch_options *options = watch->options;
	struct chore *chores = watch->chores;
	struct run *run = watch->run;
	const struct profile_request *request = &output_needs(run->output)->request;
	uint64_t now = clock_now();

	chores[CHORE_SNAPSHOT].write = write_snapshot;
	chores[CHORE_SNAPSHOT].period = options->snapshot_every;
	chores[CHORE_SNAPSHOT].request.shares = request->shares;
	chores[CHORE_SNAPSHOT].request.min_age = request->min_age;
	chores[CHORE_GROWERS].write = write_growers;
	chores[CHORE_GROWERS].period = options->interval;
	chores[CHORE_METRICS].write = write_metrics;
	if (options->metrics) {
		chores[CHORE_METRICS].period =
			options->interval ? MIN(options->interval, METRICS_PERIOD) : METRICS_PERIOD;
		chores[CHORE_METRICS].wanted = true;
	}
	for (struct chore *chore = chores; chore < chores + CHORES; chore++) {
		chore->watch = watch;
		chore->next = chore->period ? now + chore->period : NEVER;
	}
	if (options->interval)
		watch->text = output_stream(run->output);
	if (!run->recorder)
		return 0;
	return recorder_start(run->recorder, run->worker, &run->plan.source->origin,
			      run->plan.list_objects);
}

void watch_ask_for_snapshot(struct watch *watch)
{
	watch->chores[CHORE_SNAPSHOT].wanted = true;
}

uint64_t watch_deadline(const struct watch *watch, uint64_t now)
{
	uint64_t deadline = NEVER;

	for (const struct chore *chore = watch->chores; chore < watch->chores + CHORES; chore++) {
		uint64_t ready = MAX(chore->rested, chore->busy ? now + SHORTEST_PERIOD : 0);

		deadline = MIN(deadline, chore->wanted ? ready : chore->next);
	}
	return deadline;
}

enum drain watch_plan(struct watch *watch, uint64_t now)
{
	enum drain how = DRAIN_READY;

	watch->planned_at = now;
	for (struct chore *chore = watch->chores; chore < watch->chores + CHORES; chore++) {
		/* Turns that were missed are not made up for. */
		if (now >= chore->next) {
			chore->wanted = true;
			chore->next = now + chore->period - (now - chore->next) % chore->period;
		}
		chore->planned = chore->wanted && !chore->busy && now >= chore->rested;
		if (chore->planned)
			how = DRAIN_SETTLED;
	}
	return watch->chores[CHORE_SNAPSHOT].planned ? DRAIN_INSPECTED : how;
}

/* Against the highest level so far, so that a sawtooth does not fill the disk. */
static void follow_growth(struct watch *watch)
{
	struct chore *chore = &watch->chores[CHORE_SNAPSHOT];
	struct matcher_stats stats;

	matcher_stats(watch->run->matcher, &stats);
	for (enum space_kind space = 0; space < SPACE_KINDS; space++) {
		int64_t live = stats.live[space].bytes, *highest = &watch->highest[space];

		if (live > *highest &&
		    (uint64_t)(live - *highest) >= watch->options->snapshot_growth)
			chore->wanted = true;
		if (chore->planned)
			*highest = MAX(*highest, live);
	}
}

int watch_act(struct watch *watch)
{
	struct recorder *recorder = watch->run->recorder;

	if (watch->options->snapshot_growth)
		follow_growth(watch);
	for (struct chore *chore = watch->chores; chore < watch->chores + CHORES; chore++) {
		uint64_t done;

		if (!chore->planned)
			continue;
		if (submit(chore, clock_now()))
			return -ENOMEM;
		done = clock_now();
		chore->rested =
			done + MAX(REST_FACTOR * (done - watch->planned_at), SHORTEST_PERIOD / 2);
	}
	return recorder ? recorder_tick(recorder, clock_now()) : 0;
}

int watch_stop(struct watch *watch, uint64_t now)
{
	struct chore *snapshot = &watch->chores[CHORE_SNAPSHOT];
	struct run *run = watch->run;
	int err =
		run->recorder ? recorder_stop(run->recorder, now, run->plan.source->incomplete) : 0;

	if (!err && (snapshot->wanted || snapshots_by_itself(watch->options)))
		err = submit(snapshot, now);
	if (!err && watch->options->metrics)
		err = submit(&watch->chores[CHORE_METRICS], now);
	return err;
}
