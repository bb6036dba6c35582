/* The status line, the statistics, single events and early reports. */
#include "status.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/console.h"
#include "matcher/matcher.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

/* Past this, stdout is stuck or the signals come in a storm. */
#define MAX_WAITING_STATISTICS 64

struct statistics_job {
	struct output *output;
	uint64_t wall_time;
	struct matcher_stats stats;
};

struct report_job {
	struct output *output;
	struct profile *profile;
};

static void print_live(FILE *out, const struct origin *origin, const struct matcher_stats *stats)
{
	bool several = origin->spaces & (origin->spaces - 1);

	for (enum space_kind space = 0; space < SPACE_KINDS; space++) {
		if (!(origin->spaces & 1U << space))
			continue;
		if (origin->traits & ORIGIN_SIZES)
			fprintf(out, "  %s", units_size(stats->live[space].bytes).text);
		else
			fprintf(out, "  %" PRId64 " objects", stats->live[space].objects);
		fprintf(out, " %s", several ? space_traits[space].name : "live");
	}
}

void progress_show_status(const struct run *run, struct progress *progress, uint64_t now)
{
	const struct source *source = run->plan.source;
	uint64_t seconds = (now - source->origin.started) / SECOND;
	struct matcher_stats stats;
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");

	if (!out)
		return;
	matcher_stats(run->matcher, &stats);
	fprintf(out, "%" PRIu64 ":%02" PRIu64 ":%02" PRIu64 "  %.0f events/s", seconds / 3600,
		seconds / 60 % 60, seconds % 60,
		(double)(run->events - progress->events) * SECOND /
			(double)MAX(now - progress->time, 1));
	print_live(out, &source->origin, &stats);
	fprintf(out, "  %" PRIu64 " lost  %s",
		stats.counts.lost_allocations + stats.counts.lost_frees, source->status);
	fclose(out);
	console_status(text);
	*progress = (struct progress){ now, run->events };
}

/* A failure to write stays in the stream, and fails the final report. */
static int write_statistics(void *data, struct error *error UNUSED)
{
	struct statistics_job *job = data;
	const struct matcher_stats *stats = &job->stats;
	FILE *out = output_stream(job->output);

	console_status("");
	fprintf(out,
		"%s \nKMEMLEAK STATS:\n"
		"ALLOC LIST num %" PRIu64 " mem %" PRIu64 "\n"
		"FREE LIST  num %" PRIu64 " mem %" PRIu64 "\n"
		"TOTAL alloc %" PRIu64 " free %" PRIu64 "\n\n",
		units_date(job->wall_time).text, stats->counts.live, stats->object_memory,
		stats->early_frees, stats->early_free_memory, stats->counts.allocations,
		stats->counts.frees);
	fflush(out);
	free(job);
	return 0;
}

int progress_print_statistics(const struct run *run)
{
	struct statistics_job *job;

	if (worker_backlog(run->worker, write_statistics) >= MAX_WAITING_STATISTICS)
		return 0;
	job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct statistics_job){ run->output, clock_read(CLOCK_REALTIME) };
	matcher_stats(run->matcher, &job->stats);
	if (!worker_submit(run->worker, write_statistics, job))
		return 0;
	free(job);
	return -ENOMEM;
}

void progress_print_event(const struct run *run, const struct event *event)
{
	const struct origin *origin = &run->plan.source->origin;
	FILE *out = run->event_log;

	flockfile(out);
	if (event->payload && origin->print_payload) {
		origin->print_payload(origin->context, event->payload, event->payload_size, out);
	} else {
		fprintf(out, "%7" PRIu32 " %" PRIu64 ".%06" PRIu64 ": %s 0x%" PRIx64, event->tid,
			event->time / SECOND, event->time % SECOND / MICROSECOND,
			event->kind == EVENT_ALLOC ? "alloc" : "free", event->address);
		if (event->size)
			fprintf(out, " size=%" PRIu64, event->size);
	}
	fputc('\n', out);
	fflush(out);
	funlockfile(out);
}

static int write_early_report(void *data, struct error *error)
{
	struct report_job *job = data;
	int err = output_prepare(job->output, job->profile);

	console_status("");
	fputs("Report memory leaks in advance due to lost\n", output_stream(job->output));
	if (!err)
		err = output_write_text(job->output, job->profile, error);
	profile_free(job->profile);
	free(job);
	return err;
}

int progress_report_early(const struct run *run, uint64_t time)
{
	struct report_job *job = malloc(sizeof(*job));

	if (!job)
		return -ENOMEM;
	job->output = run->output;
	job->profile = matcher_profile(run->matcher, &output_needs(run->output)->request, time);
	if (job->profile && !worker_submit(run->worker, write_early_report, job))
		return 0;
	profile_free(job->profile);
	free(job);
	return -ENOMEM;
}
