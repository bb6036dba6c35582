/*
 * Prometheus's text format. The number of series is bounded, and no label holds an address or a
 * line number, so a series goes on across restarts and rebuilds.
 */
#include "metrics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/group.h"
#include "escape.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hash.h"
#include "wording.h"

#define MAX_OWNERS 20 /* in each space */
#define MAX_LABEL 120

enum measure {
	MEASURE_BYTES,
	MEASURE_OBJECTS,
	MEASURE_GROWTH,
};

struct metrics_page {
	const struct profile *profile;
	struct totals totals;
	struct groups owners[SPACE_KINDS];
	const char *metric; /* the one being written */
	FILE *out;
};

static void begin_metric(struct metrics_page *sheet, const char *name, const char *type,
			 const char *help)
{
	sheet->metric = name;
	fprintf(sheet->out, "# HELP perf_prof_%s %s\n# TYPE perf_prof_%s %s\n", name, help, name,
		type);
}

static void add_label(const struct metrics_page *sheet, const char *name, const char *value)
{
	fprintf(sheet->out, ",%s=\"", name);
	escape_print_clipped(sheet->out, SYNTAX_METRICS, value ? value : "", MAX_LABEL);
	fputc('"', sheet->out);
}

/* These labels keep the files of two tracers on one host from clashing. */
static void begin_series(const struct metrics_page *sheet, const struct space_total *space)
{
	const struct origin *origin = &sheet->profile->origin;

	fprintf(sheet->out, "perf_prof_%s{tool=\"", sheet->metric);
	escape_print_clipped(sheet->out, SYNTAX_METRICS, origin->tool ? origin->tool : "",
			     MAX_LABEL);
	fputc('"', sheet->out);
	add_label(sheet, "target", origin->target);
	if (space)
		add_label(sheet, "space", space_traits[space->kind].name);
}

static void end_series(const struct metrics_page *sheet, enum measure measure, struct tally tally)
{
	if (measure == MEASURE_GROWTH)
		fprintf(sheet->out, "} %.6g\n", (double)tally.bytes * SECOND / HOUR);
	else
		fprintf(sheet->out, "} %" PRId64 "\n",
			measure == MEASURE_BYTES ? tally.bytes : tally.objects);
}

static struct tally measured(enum measure measure, struct tally live, struct tally per_hour)
{
	return measure == MEASURE_GROWTH ? per_hour : live;
}

static void write_verdicts(const struct metrics_page *sheet, enum measure measure)
{
	for (size_t i = 0; i < sheet->totals.count; i++) {
		const struct space_total *space = &sheet->totals.spaces[i];

		for (enum verdict verdict = VERDICT_RETAINED; verdict <= VERDICT_UNREACHABLE;
		     verdict <<= 1) {
			struct tally sum = { 0 };

			for (size_t j = 0; j < space->certain_rows; j++) {
				if (row_verdict(&space->rows[j]) == verdict)
					tally_add(&sum, space->rows[j].live);
			}
			begin_series(sheet, space);
			add_label(sheet, "verdict", verdict_name(verdict));
			end_series(sheet, measure, sum);
		}
	}
}

static void write_uncertain(const struct metrics_page *sheet, enum measure measure)
{
	for (size_t i = 0; i < sheet->totals.count; i++) {
		begin_series(sheet, &sheet->totals.spaces[i]);
		end_series(sheet, measure, sheet->totals.spaces[i].uncertain);
	}
}

/* Two names that were cut to the same label must not be the same series. */
static void add_owner(const struct metrics_page *sheet, const struct group *owner)
{
	const char *library = owner->library ? owner->library : "";
	uint64_t hash = hash_bytes(library, strlen(library), 0);

	add_label(sheet, "library", library);
	add_label(sheet, "owner", owner->name);
	fprintf(sheet->out, ",id=\"%016" PRIx64 "\"",
		hash_bytes(owner->name, strlen(owner->name), hash));
}

static void write_owners(const struct metrics_page *sheet, enum measure measure)
{
	for (size_t i = 0; i < sheet->totals.count; i++) {
		const struct groups *owners = &sheet->owners[i];
		struct tally rest = { 0 };

		for (size_t j = 0; j < owners->count; j++) {
			const struct group *owner = &owners->items[j];
			struct tally tally = measured(measure, owner->live, owner->per_hour);

			if (j >= MAX_OWNERS) {
				tally_add(&rest, tally);
				continue;
			}
			begin_series(sheet, &sheet->totals.spaces[i]);
			add_owner(sheet, owner);
			end_series(sheet, measure, tally);
		}
		begin_series(sheet, &sheet->totals.spaces[i]);
		add_label(sheet, "owner", "[others]");
		end_series(sheet, measure, rest);
	}
}

static const struct {
	const char *name, *help;
	void (*write)(const struct metrics_page *sheet, enum measure measure);
	enum measure measure;
} gauges[] = {
	{ "live_bytes", "Bytes allocated and not freed since tracing began.", write_verdicts,
	  MEASURE_BYTES },
	{ "live_objects", "Objects allocated and not freed since tracing began.", write_verdicts,
	  MEASURE_OBJECTS },
	{ "uncertain_bytes", "Bytes that may have been freed unseen.", write_uncertain,
	  MEASURE_BYTES },
	{ "uncertain_objects", "Objects that may have been freed unseen.", write_uncertain,
	  MEASURE_OBJECTS },
	{ "owner_live_bytes", "Live bytes by the function that asked for them.", write_owners,
	  MEASURE_BYTES },
	{ "owner_live_objects", "Live objects by the function that asked for them.", write_owners,
	  MEASURE_OBJECTS },
	{ "owner_growth_bytes_per_second", "The rate of a function's growing stacks.", write_owners,
	  MEASURE_GROWTH },
};

static void write_numbers(struct metrics_page *sheet)
{
	const struct profile *profile = sheet->profile;
	const struct {
		const char *name, *type, *help;
		uint64_t value;
	} numbers[] = {
		{ "allocations_total", "counter", "Allocations seen.",
		  profile->counts.allocations },
		{ "frees_total", "counter", "Frees seen.", profile->counts.frees },
		{ "lost_allocations_total", "counter", "Allocation events that were lost.",
		  profile->counts.lost_allocations },
		{ "lost_frees_total", "counter", "Free events that were lost.",
		  profile->counts.lost_frees },
		{ "incomplete", "gauge", "1 if evidence is missing that the counters do not show.",
		  profile->incomplete },
		{ "sample_interval_bytes", "gauge", "Mean bytes between samples, or 0 if exact.",
		  profile->origin.sample_interval },
		{ "last_update_timestamp_seconds", "gauge", "When these figures were taken.",
		  (profile->time + (uint64_t)profile->origin.wall_offset) / SECOND },
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		begin_metric(sheet, numbers[i].name, numbers[i].type, numbers[i].help);
		begin_series(sheet, NULL);
		fprintf(sheet->out, "} %" PRIu64 "\n", numbers[i].value);
	}
}

/* A small leak must not lose its series to large caches. */
static int growers_first(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	int order = COMPARE(b->per_hour.bytes, a->per_hour.bytes);

	if (!order)
		order = COMPARE(b->per_hour.objects, a->per_hour.objects);
	if (!order)
		order = COMPARE(b->live.bytes, a->live.bytes);
	if (!order)
		order = COMPARE(b->live.objects, a->live.objects);
	return order ? order : COMPARE(a->largest, b->largest);
}

int metrics_write(const struct profile *profile, FILE *out)
{
	struct metrics_page sheet = { profile, profile_totals(profile), .out = out };
	int err = 0;

	for (size_t i = 0; !err && i < sheet.totals.count; i++) {
		struct groups *owners = &sheet.owners[i];

		err = groups_make(owners, profile, &sheet.totals.spaces[i], BY_OWNER, NULL);
		if (owners->count)
			qsort(owners->items, owners->count, sizeof(*owners->items), growers_first);
	}
	for (size_t i = 0; !err && i < ARRAY_SIZE(gauges); i++) {
		begin_metric(&sheet, gauges[i].name, "gauge", gauges[i].help);
		gauges[i].write(&sheet, gauges[i].measure);
	}
	if (!err)
		write_numbers(&sheet);
	for (size_t i = 0; i < sheet.totals.count; i++)
		groups_release(&sheet.owners[i]);
	return err;
}
