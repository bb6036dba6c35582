// SPDX-License-Identifier: GPL-2.0
/* Puts numbers, verdicts and uncertainties into words. */
#include "wording.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "analysis/judgement.h"
#include "measure_wording.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

void wording_add(struct wording *wording, const char *format, ...)
{
	size_t length = strlen(wording->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(wording->text + length, sizeof(wording->text) - length, format, arguments);
	va_end(arguments);
}

struct wording wording_make(const char *format, ...)
{
	struct wording wording;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(wording.text, sizeof(wording.text), format, arguments);
	va_end(arguments);
	return wording;
}

static struct wording format_tally(const struct profile *profile, struct tally tally, bool signs)
{
	bool sizes = profile->origin.traits & ORIGIN_SIZES;
	struct wording wording = { "" };

	if (profile->origin.sample_interval)
		wording_add(&wording, "about ");
	if (sizes)
		wording_add(&wording, signs ? "%+" PRId64 " bytes" : "%" PRId64 " bytes",
			    tally.bytes);
	if (sizes && !(profile->origin.traits & ORIGIN_COUNTS))
		return wording;
	wording_add(&wording, signs ? "%s%+" PRId64 " objects" : "%s%" PRId64 " objects",
		    sizes ? " in " : "", tally.objects);
	return wording;
}

struct wording wording_tally(const struct profile *profile, struct tally tally)
{
	return format_tally(profile, tally, false);
}

struct wording wording_tally_in_sentence(const struct profile *profile, struct tally tally)
{
	struct wording wording = wording_tally(profile, tally);
	char *noun = strstr(wording.text, " objects");

	if (noun && tally.objects == 1)
		noun[strlen(" object")] = '\0';
	return wording;
}

struct wording wording_live(const struct profile *profile, struct tally tally)
{
	return format_tally(profile, tally, profile->difference);
}

const char *wording_unit(const struct profile *profile)
{
	if (profile_weighs_bytes(profile))
		return "B";
	if (profile->measure)
		return measure_words_of(profile)->unit;
	return profile->origin.traits & ORIGIN_EVENTS ? "events" : "objects";
}

struct wording wording_change(int64_t bytes)
{
	return wording_make("%s%s", bytes > 0 ? "+" : "", units_size(bytes).text);
}

struct wording wording_weight(const struct profile *profile, int64_t weight)
{
	if (profile_weighs_bytes(profile))
		return wording_make("%s", units_size(weight).text);
	if (profile->measure)
		return wording_count(weight, measure_words_of(profile)->noun);
	return wording_make("%" PRId64 " %s", weight, wording_unit(profile));
}

static struct wording format_share(const struct profile *profile, int64_t weight, uint64_t parts)
{
	int64_t divisor = (int64_t)MAX(parts, 1);

	/* A small leak must not be rounded down to nothing. */
	if (!(weight % divisor) || weight / divisor >= (int64_t)KIB ||
	    weight / divisor <= -(int64_t)KIB)
		return wording_weight(profile, weight / divisor);
	return wording_make("%.4g %s", (double)weight / (double)divisor, wording_unit(profile));
}

struct wording wording_each(const struct profile *profile, struct tally tally, uint64_t copies)
{
	int64_t weight = profile_weight(profile, tally);

	return wording_make("%s%s", profile->difference && weight > 0 ? "+" : "",
			    format_share(profile, weight, copies).text);
}

struct wording wording_number(int64_t count)
{
	struct wording wording = { "" };
	char digits[sizeof("-9223372036854775808")];
	int length = snprintf(digits, sizeof(digits), "%" PRId64, count);

	for (int i = 0; i < length; i++)
		wording_add(&wording, "%s%c", i > (count < 0) && (length - i) % 3 == 0 ? "," : "",
			    digits[i]);
	return wording;
}

struct wording wording_count(int64_t count, const char *noun)
{
	struct wording wording = wording_number(count);

	wording_add(&wording, " %s", noun);
	if (count != 1)
		wording_add(&wording, noun[strlen(noun) - 1] == 's' ? "es" : "s");
	return wording;
}

struct wording wording_rounded(const struct profile *profile, struct tally tally)
{
	const char *noun = profile->measure ? measure_words_of(profile)->noun : "object";
	struct wording wording = { "" };

	wording_add(&wording, "%s%s", profile->origin.sample_interval ? "about " : "",
		    wording_each(profile, tally, 0).text);
	if (profile_weighs_bytes(profile) && profile->origin.traits & ORIGIN_COUNTS)
		wording_add(&wording, " in %s", wording_count(tally.objects, noun).text);
	return wording;
}

struct wording wording_space(const struct profile *profile, const struct space_total *space,
			     bool named)
{
	struct wording wording = { "" };

	if (named)
		wording_add(&wording, "%s: ", space_traits[space->kind].name);
	wording_add(&wording, "%s%s", profile->origin.sample_interval ? "about " : "",
		    wording_each(profile, space->certain, 0).text);
	if (profile->measure)
		wording_add(&wording, "%s", measure_words_of(profile)->after_weight);
	else if (profile->difference || profile->origin.traits & ORIGIN_EVENTS)
		wording_add(&wording, " in all");
	else
		wording_add(&wording, " live");
	if (!tally_empty(space->uncertain))
		wording_add(&wording, ", %s possibly freed",
			    wording_each(profile, space->uncertain, 0).text);
	return wording;
}

const char *verdict_name(enum verdict verdict)
{
	if (verdict == VERDICT_UNREACHABLE)
		return "unreachable";
	return verdict == VERDICT_GROWING ? "growing" : "retained";
}

bool row_has_verdict(const struct profile *profile, const struct row *row)
{
	/* "No sign of growth" within one run would contradict a change between two. */
	if (profile->difference && row_verdict(row) == VERDICT_RETAINED)
		return false;
	if (profile_is_census(profile) && row->evidence.excuse)
		return false;
	return profile->origin.traits & ORIGIN_VERDICTS && row->verdicts && !row->uncertainty;
}

bool profile_has_verdicts(const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		if (row_has_verdict(profile, &profile->rows[i]))
			return true;
	}
	return false;
}

struct rate_unit {
	uint64_t per_hour;
	const char *name; /* NULL for the span of the evidence itself */
};

/* Scripts get a rate per hour, but no rate is made of less than a second of evidence. */
static struct rate_unit script_unit(uint64_t span)
{
	if (span && span < SECOND)
		return (struct rate_unit){ HOUR / span };
	return (struct rate_unit){ 1, "an hour" };
}

/* People get a unit that is no longer than a few times the evidence. */
static struct rate_unit fitting_unit(uint64_t span)
{
	if (span < SECOND || span >= 10 * MINUTE)
		return script_unit(span);
	if (span < MINUTE)
		return (struct rate_unit){ HOUR / SECOND, "a second" };
	return (struct rate_unit){ HOUR / MINUTE, "a minute" };
}

struct wording wording_rate(const struct profile *profile, struct tally per_hour, uint64_t span,
			    enum audience audience)
{
	struct rate_unit unit = audience == FOR_SCRIPTS ? script_unit(span) : fitting_unit(span);
	int64_t weight = profile_weight(profile, per_hour), whole = weight / (int64_t)unit.per_hour;
	struct wording wording = whole >= 10 ? wording_weight(profile, whole) :
					       format_share(profile, weight, unit.per_hour);

	if (unit.name)
		wording_add(&wording, " %s", unit.name);
	else
		wording_add(&wording, " in %s", units_time(span).text);
	return wording;
}

static void add_growth(struct wording *wording, const struct profile *profile,
		       const struct evidence *evidence, enum audience audience)
{
	wording_add(wording, "%s",
		    wording_rate(profile, evidence->per_hour, evidence->span, audience).text);
	if (evidence->span && evidence->span < SECOND)
		return;
	if (audience == FOR_SCRIPTS && profile->origin.traits & ORIGIN_SIZES &&
	    evidence->per_hour.objects)
		wording_add(wording, " (%" PRId64 " objects)", evidence->per_hour.objects);
	if (evidence->span)
		wording_add(wording, " for %s", units_time(evidence->span).text);
}

static const char *why_not_growing(const struct profile *profile, const struct row *row)
{
	const struct evidence *evidence = &row->evidence;
	uint64_t interval = profile->origin.sample_interval;

	if (evidence->too_short)
		return "watched too briefly to tell growth";
	if (evidence->open == OPEN_IDLE)
		return "it grew until the target went idle";
	if (evidence->open == OPEN_TURNOVER)
		return "it gains, but may only be replacing older blocks";
	if (evidence->replacing)
		return "no net growth, since they replace older ones";
	if (interval && (uint64_t)row->live.bytes / interval < INTERVALS_TO_GROW)
		return "too few samples to rule growth out";
	return "no sign of growth";
}

static struct wording describe_held(const struct profile *profile, const struct row *row,
				    enum audience audience)
{
	const struct evidence *evidence = &row->evidence;
	struct wording wording = { "" };

	if (!(row->verdicts & VERDICT_GROWING))
		return wording_make("a pointer leads to them");
	wording_add(&wording, "their root holds more than before");
	if (evidence->span)
		wording_add(
			&wording, "; %s",
			wording_rate(profile, evidence->per_hour, evidence->span, audience).text);
	return wording;
}

struct wording wording_evidence(const struct profile *profile, const struct row *row,
				enum audience audience)
{
	const struct evidence *evidence = &row->evidence;
	struct wording wording = { "" };

	if (profile_is_census(profile) && !(row->verdicts & VERDICT_UNREACHABLE))
		return describe_held(profile, row, audience);
	if (row->verdicts & VERDICT_UNREACHABLE) {
		wording_add(&wording, "no pointer leads to them");
		if (!tally_empty(evidence->indirect))
			wording_add(&wording, " (%s only from other lost objects)",
				    wording_tally(profile, evidence->indirect).text);
		if (!tally_empty(evidence->reachable))
			wording_add(&wording, " (except %s)",
				    wording_tally(profile, evidence->reachable).text);
		if (row->verdicts & VERDICT_GROWING)
			wording_add(&wording, "; growing, ");
	} else if (!(row->verdicts & VERDICT_GROWING)) {
		wording_add(&wording, "%s", why_not_growing(profile, row));
	}
	if (row->verdicts & VERDICT_GROWING) {
		add_growth(&wording, profile, evidence, audience);
		if (evidence->replacing)
			wording_add(&wording, ", net of the %" PRIu64 "%% that replace older ones",
				    evidence->replacing);
	}
	if (evidence->oldest_age)
		wording_add(&wording, "; the oldest is about %s old",
			    units_time(evidence->oldest_age).text);
	if (evidence->usual_lifetime)
		wording_add(&wording, "; freed ones lived about %s",
			    units_time(evidence->usual_lifetime).text);
	return wording;
}

static const struct {
	const char *name, *reason;
} uncertainties[UNCERTAINTIES] = {
	[UNCERTAINTY_NONE] = { "", "" },
	[UNCERTAINTY_LOSS] = { "loss", "they were live while frees were lost" },
	[UNCERTAINTY_UNTRACEABLE] = { "untraceable",
				      "they were live during frees that the kernel could not show" },
	[UNCERTAINTY_UNSEEN] = { "unseen", "frees of this call site go unseen" },
	[UNCERTAINTY_EVICTED] = { "evicted",
				  "they were dropped at --max-memory, so later frees could not match" },
	[UNCERTAINTY_RUNNING] = { "running",
				  "their process was still running when the command ended" },
	[UNCERTAINTY_BYPASSED] = { "bypassed",
				   "their process can free them in a way that we do not see" },
	[UNCERTAINTY_DEFERRED] = { "deferred",
				   "deferred frees were still coming when the watch ended" },
};

const char *uncertainty_name(enum uncertainty uncertainty)
{
	return uncertainties[uncertainty].name;
}

struct wording wording_uncertainty(enum uncertainty uncertainty, const struct evidence *evidence)
{
	struct wording wording = wording_make("%s", uncertainties[uncertainty].reason);

	if (uncertainty == UNCERTAINTY_UNSEEN && evidence && evidence->site_unseen)
		wording_add(&wording,
			    ": %" PRIu64 " of its %" PRIu64
			    " allocations had their address reused with no free",
			    evidence->site_unseen, evidence->site_allocations);
	return wording;
}

const char *wording_detail(enum stack_detail detail)
{
	static const char *const reasons[STACK_DETAILS] = {
		[STACK_SITE_ONLY] =
			"no stack was taken, so these are grouped by call site or event",
		[STACK_ADAPTIVE] =
			"--stacks adaptive had switched off this busy call site's stacks",
		[STACK_OVERFLOW] =
			"these stacks did not fit in --max-memory, and are counted together",
		[STACK_UNTRACED] =
			"these came with no event, so they have no stack: look for a bulk allocation, movable pages or a missing put_page()",
	};

	return reasons[detail];
}
