/*
 * The gate. Each space is judged by itself. It passes only if it would also pass were every
 * uncertain object a leak. In a difference, decreases do not offset increases.
 */
#include "gate.h"

#include <inttypes.h>

#include "cli/console.h"
#include "model/totals.h"
#include "output.h"
#include "reports/wording.h"
#include "util/base.h"
#include "util/units.h"

#define FIELD(name) offsetof(struct gate_options, name)

static const char *const verdict_choices[] = { "retained", "growing", "unreachable", NULL };

static const struct option_spec specs[] = {
	{ "fail-over", 0, OPTION_SIZE, FIELD(fail_over), "SIZE",
	  "exit with 23 if more than this leaks; 0 is any leak" },
	{ "fail-on", 0, OPTION_CHOICE, FIELD(fail_on), NULL,
	  "count only this verdict and the stronger ones", verdict_choices },
	{ "baseline", 0, OPTION_TEXT, FIELD(baseline), "FILE",
	  "count only what has grown since this snapshot" },
	{ 0 },
};

static const struct gate_options defaults = { .fail_over = OPTION_UNSET, .fail_on = -1 };

const struct option_group output_gate_group = { "Gate", specs, sizeof(defaults), &defaults };

bool gate_is_on(const struct gate_options *gate)
{
	return gate->fail_over != OPTION_UNSET || gate->fail_on >= 0 || gate->baseline;
}

enum verdict gate_verdict(const struct gate_options *gate)
{
	return gate->fail_on < 0 ? VERDICT_RETAINED : (enum verdict)(1 << gate->fail_on);
}

static int64_t limit(const struct gate_options *gate)
{
	return gate->fail_over == OPTION_UNSET ? 0 : (int64_t)gate->fail_over;
}

int gate_admit(const struct gate_options *gate, const struct origin *origin, struct error *error)
{
	if (limit(gate) && !(origin->traits & ORIGIN_SIZES))
		return error_usage(
			error, "--fail-over needs sizes, and these allocations have none\n"
			       "  give each a size=, or use --fail-over 0 to fail on any object");
	if (gate_verdict(gate) == VERDICT_UNREACHABLE && !(origin->traits & ORIGIN_SCANS))
		return error_usage(error, "--fail-on unreachable needs a scan for pointers\n"
					  "  use \"perf-prof heap --scan\", or --fail-on growing");
	if (gate_verdict(gate) == VERDICT_GROWING &&
	    !(origin->traits & (ORIGIN_SCANS | ORIGIN_TIMES)))
		return error_usage(
			error,
			"--fail-on growing needs verdicts, and this %s capture has none\n"
			"  use --fail-over SIZE, with --baseline to catch growth",
			origin->tool);
	return 0;
}

/* Saturates, since a sum that wrapped around would let the gate pass. */
static void add_growth(int64_t *sum, int64_t part)
{
	if (part > 0 && __builtin_add_overflow(*sum, part, sum))
		*sum = INT64_MAX;
}

typedef bool counts_fn(const struct gate_options *gate, const struct row *row);

static bool surely_counts(const struct gate_options *gate, const struct row *row)
{
	return !row->uncertainty && row_verdict(row) >= gate_verdict(gate);
}

/* A row with no verdict, or whose objects are no longer tracked, may be anything. */
static bool may_count(const struct gate_options *gate, const struct row *row)
{
	return !row->verdicts || row->uncertainty == UNCERTAINTY_EVICTED ||
	       row_verdict(row) >= gate_verdict(gate);
}

/* A scan's result for an uncertain object is not kept, so it may have been unreachable. */
static bool may_count_if_scanned(const struct gate_options *gate, const struct row *row)
{
	return row->uncertainty || may_count(gate, row);
}

static struct tally measure(const struct gate_options *gate, const struct space_total *space,
			    counts_fn *counts)
{
	struct tally sum = { 0 };

	for (size_t i = 0; i < space->row_count; i++) {
		const struct row *row = &space->rows[i];

		if (counts(gate, row) && row->live.bytes >= 0) {
			add_growth(&sum.bytes, row->live.bytes);
			add_growth(&sum.objects, row->live.objects);
		}
	}
	return sum;
}

static bool exceeds(const struct gate_options *gate, struct tally tally)
{
	return tally.bytes > limit(gate) || (!limit(gate) && tally.objects > 0);
}

static struct wording describe(const struct gate_options *gate, const struct profile *profile,
			       const struct space_total *space, struct tally tally)
{
	struct wording wording = wording_tally(profile, tally);

	if (space->kind != SPACE_CUSTOM)
		wording_add(&wording, " (%s)", space_traits[space->kind].name);
	if (gate_verdict(gate) != VERDICT_RETAINED)
		wording_add(&wording, " that are %s%s", verdict_name(gate_verdict(gate)),
			    gate_verdict(gate) == VERDICT_GROWING ? " or worse" : "");
	if (profile->difference)
		wording_add(&wording, " more than before");
	wording_add(&wording, ", and the limit is %" PRId64 " bytes", limit(gate));
	return wording;
}

static const char *missing_evidence(const struct profile *profile)
{
	if (profile_is_blind(profile))
		return "no allocation was seen\n"
		       "  check that the right events and the right program were traced";
	if (profile->counts.lost_allocations)
		return "allocation events were lost, and a leak may be among them\n"
		       "  trace less at a time, or give the rings more room with -m";
	if (profile->incomplete)
		return "the evidence is incomplete, and a leak may be in the missing part";
	return NULL;
}

enum exit_status gate_judge(const struct gate_options *gate, const struct profile *profile)
{
	struct totals totals = profile_totals(profile);
	const char *missing = missing_evidence(profile);
	counts_fn *at_worst =
		profile->origin.traits & ORIGIN_SCANS ? may_count_if_scanned : may_count;
	enum exit_status status = EXIT_OK;

	if (!gate_is_on(gate))
		return EXIT_OK;
	for (size_t i = 0; i < totals.count; i++) {
		const struct space_total *space = &totals.spaces[i];
		struct tally certain = measure(gate, space, surely_counts);

		if (exceeds(gate, certain)) {
			log_printf(&console_log, "the gate found leaks: %s",
				   describe(gate, profile, space, certain).text);
			status = EXIT_LEAKS;
		}
	}
	for (size_t i = 0; status != EXIT_LEAKS && i < totals.count; i++) {
		const struct space_total *space = &totals.spaces[i];
		struct tally all = measure(gate, space, at_worst);

		if (exceeds(gate, all)) {
			log_printf(&console_log,
				   "the gate cannot be settled: there may be %s\n"
				   "  they are uncertain or unjudged; the report gives the reasons",
				   describe(gate, profile, space, all).text);
			status = EXIT_UNSETTLED;
		}
	}
	if (status == EXIT_OK && !missing &&
	    profile->origin.sample_interval > (uint64_t)limit(gate))
		log_printf(
			&console_log,
			"the gate held on estimates: a leak of less than %s may have gone unsampled",
			units_size((int64_t)profile->origin.sample_interval).text);
	if (status == EXIT_LEAKS || !missing)
		return status;
	log_printf(&console_log, "the gate cannot be settled: %s", missing);
	return EXIT_UNSETTLED;
}
