// SPDX-License-Identifier: GPL-2.0
/* The status line, the statistics and early reports. */
#include "status.h"

#include <inttypes.h>

#include "cli/console.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

/* Past this, stdout is stuck or the signals come in a storm. */
#define MAX_WAITING_STATISTICS 64

struct statistics_job {
	struct output *output;
	uint64_t wall_time;
	struct live_stats stats;
};

struct report_job {
	struct output *output;
	struct profile *profile;
};

static void print_live(FILE *out, const struct origin *origin, const struct live_stats *stats)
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

void status_show(struct leaks *leaks, uint64_t now)
{
	const struct run *run = leaks->run;
	const struct source *source = run->source;
	uint64_t seconds = (now - source->origin.started) / SECOND;
	struct live_stats stats = matcher_stats(leaks->matcher);
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");

	if (!out)
		return;
	fprintf(out, "%" PRIu64 ":%02" PRIu64 ":%02" PRIu64 "  %.0f events/s", seconds / 3600,
		seconds / 60 % 60, seconds % 60,
		(double)(run->events - leaks->status_events) * SECOND /
			(double)MAX(now - leaks->status_time, 1));
	print_live(out, &source->origin, &stats);
	fprintf(out, "  %" PRIu64 " lost  %s",
		stats.counts.lost_allocations + stats.counts.lost_frees, source->status);
	fclose(out);
	if (!run->options->quiet)
		console_status(text);
	leaks->status_time = now;
	leaks->status_events = run->events;
}

/* A failure to write stays in the stream, and fails the final report. */
static int write_statistics(void *data, struct error *error UNUSED)
{
	struct statistics_job *job = data;
	const struct live_stats *stats = &job->stats;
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
	return 0;
}

int status_print_statistics(const struct leaks *leaks)
{
	struct statistics_job job = { leaks->output, clock_read(CLOCK_REALTIME),
				      matcher_stats(leaks->matcher) };

	if (worker_backlog(leaks->run->worker, write_statistics) >= MAX_WAITING_STATISTICS)
		return 0;
	return worker_submit_copy(leaks->run->worker, write_statistics, &job, sizeof(job));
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
	return err;
}

int status_report_early(struct leaks *leaks, uint64_t time)
{
	const struct profile_request *request = &output_needs(leaks->output)->request;
	struct report_job job = { leaks->output, matcher_profile(leaks->matcher, request, time) };

	if (job.profile && !event_log_flush(&leaks->event_log) &&
	    !worker_submit_copy(leaks->run->worker, write_early_report, &job, sizeof(job)))
		return 0;
	profile_free(job.profile);
	return -ENOMEM;
}
