// SPDX-License-Identifier: GPL-2.0
/*
 * The page /metrics: the service's own series, and those of each tracer. Prometheus wants all
 * series of a metric together under one heading, so the tracers' texts are merged by their
 * headings.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "board_pages.h"
#include "reports/escape.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "watch/bundle.h"

#define ABSENT UINT64_MAX
#define HEADING "\n# HELP "

static uint64_t is_traced(const struct target_status *status)
{
	return status->state == TARGET_TRACED;
}

static uint64_t seconds_or_absent(uint64_t time)
{
	return time ? time / SECOND : ABSENT;
}

static uint64_t figures_time(const struct target_status *status)
{
	return seconds_or_absent(status->figures_time);
}

static uint64_t snapshot_time(const struct target_status *status)
{
	return seconds_or_absent(status->snapshot_time);
}

static bool has_limit(const struct target_status *status)
{
	return status->state == TARGET_TRACED && status->room.limit != NO_MEMORY_LIMIT;
}

static uint64_t memory_limit(const struct target_status *status)
{
	return has_limit(status) ? status->room.limit : ABSENT;
}

static uint64_t memory_used(const struct target_status *status)
{
	return has_limit(status) ? status->room.limit - status->room.left : ABSENT;
}

#define COUNTER(member) NULL, offsetof(struct target_status, member)

static const struct target_metric {
	const char *name, *help;
	uint64_t (*gauge)(const struct target_status *status); /* It may return ABSENT. */
	size_t counter; /* This is the offset of the value, if there is no gauge. */
} target_metrics[] = {
	{ "target_traced", "1 while the target is being traced.", is_traced },
	{ "target_update_timestamp_seconds", "When the target's figures were last taken.",
	  figures_time },
	{ "target_attaches_total", "How often tracing of the target has begun.",
	  COUNTER(attaches) },
	{ "target_oom_kills_total", "How often the OOM killer has ended the target.",
	  COUNTER(oom_kills) },
	{ "target_memory_limit_bytes", "The memory limit of the target's cgroup.", memory_limit },
	{ "target_memory_used_bytes", "The part of that limit which cannot be reclaimed.",
	  memory_used },
	{ "target_snapshot_timestamp_seconds", "When the target's last snapshot was written.",
	  snapshot_time },
	{ "target_snapshot_failures_total", "Snapshots that could not be written.",
	  COUNTER(snapshot_failures) },
};

static void write_heading(const char *name, const char *type, const char *help, FILE *out)
{
	fprintf(out, "# HELP perf_prof_%s %s\n# TYPE perf_prof_%s %s\n", name, help, name, type);
}

static void open_series(const char *name, const char *label, const char *value, FILE *out)
{
	fprintf(out, "perf_prof_%s{%s=\"", name, label);
	escape_print(out, SYNTAX_METRICS, value);
	fputc('"', out);
}

static void write_target_metric(const struct board *board, const struct target_metric *metric,
				FILE *out)
{
	write_heading(metric->name, metric->gauge ? "gauge" : "counter", metric->help, out);
	for (size_t i = 0; i < board->count; i++) {
		const struct target_status *status = &board->postings[i].status;
		uint64_t value;

		if (metric->gauge)
			value = metric->gauge(status);
		else
			memcpy(&value, (const char *)status + metric->counter, sizeof(value));
		if (value == ABSENT)
			continue;
		open_series(metric->name, "target", status->name, out);
		fprintf(out, "} %" PRIu64 "\n", value);
	}
}

static void write_states(const struct board *board, FILE *out)
{
	write_heading("target_state", "gauge", "1 for the state that the target is in.", out);
	for (size_t i = 0; i < board->count; i++) {
		const struct target_status *status = &board->postings[i].status;

		for (enum target_state state = 0; state < TARGET_STATES; state++) {
			open_series("target_state", "target", status->name, out);
			fprintf(out, ",state=\"%s\"} %d\n", target_state_name(state),
				state == status->state);
		}
	}
}

static void write_choices(const struct board *board, FILE *out)
{
	write_heading("choice_matched", "gauge", "1 if an option matches a running process.", out);
	for (size_t i = 0; i < board->choice_count; i++) {
		open_series("choice_matched", "choice", board->choices[i].text, out);
		fprintf(out, "} %d\n", board->choices[i].is_matched);
	}
}

/* This is one metric in one tracer's text: two lines of heading, and then its series. */
struct metric_part {
	const char *heading, *series, *end;
	size_t order;
};

struct metric_parts {
	struct metric_part *items;
	size_t count, capacity;
};

static const char *next_line(const char *text)
{
	const char *end = strchrnul(text, '\n');

	return *end ? end + 1 : end;
}

static int split_metrics(struct metric_parts *parts, const char *text)
{
	while (text && *text) {
		const char *next = strstr(text, HEADING);
		struct metric_part part = { text, next_line(next_line(text)),
					    next ? next + 1 : text + strlen(text), parts->count };

		if (ARRAY_PUSH(parts->items, parts->count, parts->capacity, part))
			return -ENOMEM;
		text = part.end;
	}
	return 0;
}

static int compare_headings(const struct metric_part *a, const struct metric_part *b)
{
	return strncmp(a->heading, b->heading, (size_t)(a->series - a->heading));
}

static int by_heading(const void *left, const void *right)
{
	const struct metric_part *a = left, *b = right;
	int order = compare_headings(a, b);

	return order ? order : COMPARE(a->order, b->order);
}

/* The figures of a target that is no longer traced are left out, or an alert would never end. */
static int write_tracers_metrics(const struct board *board, FILE *out)
{
	char **texts = calloc(board->count + 1, sizeof(*texts));
	struct metric_parts parts = { 0 };
	int err = texts ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < board->count; i++) {
		const struct posting *posting = &board->postings[i];

		if (target_has_figures(posting->status.state))
			texts[i] = bundle_read(posting->bundles[BUNDLE_LATEST], DOCUMENT_METRICS);
		err = split_metrics(&parts, texts[i]);
	}
	ARRAY_SORT(parts.items, parts.count, by_heading);
	for (size_t i = 0; !err && i < parts.count; i++) {
		const struct metric_part *part = &parts.items[i];
		const char *start =
			i && !compare_headings(part - 1, part) ? part->series : part->heading;

		fwrite(start, 1, (size_t)(part->end - start), out);
	}
	for (size_t i = 0; texts && i < board->count; i++)
		free(texts[i]);
	free(texts);
	free(parts.items);
	return err;
}

int board_write_metrics(const struct board *board, const char *host UNUSED, FILE *out)
{
	write_choices(board, out);
	write_states(board, out);
	for (size_t i = 0; i < ARRAY_SIZE(target_metrics); i++)
		write_target_metric(board, &target_metrics[i], out);
	return write_tracers_metrics(board, out);
}
