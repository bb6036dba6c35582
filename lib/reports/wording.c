/* Puts numbers, verdicts and uncertainties into words. */
#include "wording.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "frame.h"
#include "util/base.h"
#include "util/units.h"

void wording_add(struct wording *wording, const char *format, ...)
{
	size_t length = strlen(wording->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(wording->text + length, sizeof(wording->text) - length, format, arguments);
	va_end(arguments);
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

struct wording wording_live(const struct profile *profile, struct tally tally)
{
	return format_tally(profile, tally, profile->difference);
}

struct wording wording_weight(const struct profile *profile, int64_t weight)
{
	struct wording wording = { "" };

	if (profile->origin.traits & ORIGIN_SIZES)
		wording_add(&wording, "%s", units_size(weight).text);
	else
		wording_add(&wording, "%" PRId64 " %s", weight,
			    profile->origin.traits & ORIGIN_EVENTS ? "events" : "objects");
	return wording;
}

struct wording wording_each(const struct profile *profile, struct tally tally, uint64_t copies)
{
	int64_t weight = profile_weight(profile, tally), divisor = (int64_t)MAX(copies, 1);
	struct wording wording = { "" };

	if (profile->difference && weight > 0)
		wording_add(&wording, "+");
	/* A small leak must not be rounded down to nothing. */
	if (weight % divisor && weight / divisor < (int64_t)KIB && weight / divisor > -(int64_t)KIB)
		wording_add(&wording, "%.4g %s", (double)weight / (double)divisor,
			    profile->origin.traits & ORIGIN_SIZES ? "B" : "objects");
	else
		wording_add(&wording, "%s", wording_weight(profile, weight / divisor).text);
	return wording;
}

struct wording wording_space(const struct profile *profile, const struct space_total *space,
			     bool named)
{
	struct wording wording = { "" };

	if (named)
		wording_add(&wording, "%s: ", space_traits[space->kind].name);
	wording_add(&wording, "%s%s %s", profile->origin.sample_interval ? "about " : "",
		    wording_each(profile, space->certain, 0).text,
		    profile->difference ? "in all" : "live");
	if (!tally_empty(space->uncertain))
		wording_add(&wording, ", %s possibly freed",
			    wording_each(profile, space->uncertain, 0).text);
	return wording;
}

const char *verdict_name(enum verdict verdict)
{
	return verdict == VERDICT_UNREACHABLE ? "unreachable" :
	       verdict == VERDICT_GROWING     ? "growing" :
						"retained";
}

bool row_has_verdict(const struct profile *profile, const struct row *row)
{
	/* "No sign of growth" within one run would contradict a change between two. */
	if (profile->difference && row_verdict(row) == VERDICT_RETAINED)
		return false;
	return profile->origin.traits & ORIGIN_VERDICTS && row->verdicts && !row->uncertainty;
}

static void add_growth(struct wording *wording, const struct profile *profile,
		       const struct evidence *evidence)
{
	wording_add(wording, "%s an hour",
		    wording_weight(profile, profile_weight(profile, evidence->per_hour)).text);
	if (profile->origin.traits & ORIGIN_SIZES && evidence->per_hour.objects)
		wording_add(wording, " (%" PRId64 " objects)", evidence->per_hour.objects);
	if (evidence->span)
		wording_add(wording, " for %s", units_time(evidence->span).text);
}

struct wording wording_evidence(const struct profile *profile, const struct row *row)
{
	const struct evidence *evidence = &row->evidence;
	struct wording wording = { "" };

	if (row->verdicts & VERDICT_UNREACHABLE) {
		wording_add(&wording, "no pointer leads to them");
		if (!tally_empty(evidence->indirect))
			wording_add(&wording, " (%s only from other lost objects)",
				    wording_tally(profile, evidence->indirect).text);
		if (row->verdicts & VERDICT_GROWING)
			wording_add(&wording, "; growing, ");
	} else if (!(row->verdicts & VERDICT_GROWING)) {
		wording_add(&wording, "no sign of growth");
	}
	if (row->verdicts & VERDICT_GROWING)
		add_growth(&wording, profile, evidence);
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
	struct wording wording = { "" };

	wording_add(&wording, "%s", uncertainties[uncertainty].reason);
	if (uncertainty == UNCERTAINTY_UNSEEN && evidence && evidence->site_unseen)
		wording_add(&wording,
			    ": %" PRIu64 " of its %" PRIu64
			    " allocations had their address reused with no free",
			    evidence->site_unseen, evidence->site_allocations);
	return wording;
}

const char *wording_detail(enum stack_detail detail)
{
	static const char *const reasons[STACK_OVERFLOW + 1] = {
		[STACK_SITE_ONLY] =
			"no stack was taken, so these are grouped by call site or event",
		[STACK_ADAPTIVE] =
			"--stacks adaptive had switched off this busy call site's stacks",
		[STACK_OVERFLOW] =
			"these stacks did not fit in --max-memory, and are counted together",
	};

	return reasons[detail];
}

struct wording wording_moment(const struct profile *profile)
{
	const struct origin *origin = &profile->origin;
	struct wording wording = { "" };

	if (profile->moment == MOMENT_END || profile->difference)
		return wording;
	if (profile->moment == MOMENT_PEAK)
		wording_add(&wording, "at the peak of live memory");
	else if (profile->moment == MOMENT_PEAK_RSS)
		wording_add(&wording, "at the peak resident size of %s",
			    units_size((int64_t)profile->rss).text);
	if (origin->traits & (ORIGIN_TIMES | ORIGIN_CPU_TIMES) && profile->time >= origin->started)
		wording_add(&wording, "%s%s %safter the start", wording.text[0] ? ", " : "",
			    units_time(profile->time - origin->started).text,
			    origin->traits & ORIGIN_CPU_TIMES ? "of CPU time " : "");
	return wording;
}

struct wording wording_title(const struct profile *profile)
{
	struct wording moment = wording_moment(profile), wording = { "" };

	if (profile->origin.traits & ORIGIN_EVENTS)
		wording_add(&wording, "Events by stack");
	else if (profile->difference)
		wording_add(&wording, "Change in live memory");
	else if (moment.text[0])
		wording_add(&wording, "What was live %s", moment.text);
	else
		wording_add(&wording, "Memory that was not freed");
	return wording;
}

struct caveats wording_caveats(const struct profile *profile)
{
	const struct counts *counts = &profile->counts;
	struct caveats caveats = { 0 };

	if (profile_is_blind(profile))
		wording_add(&caveats.items[caveats.count++],
			    "no allocation was seen, so this report proves nothing");
	if (counts->lost_allocations)
		wording_add(&caveats.items[caveats.count++],
			    "%" PRIu64 " allocation events were lost, so leaks may be missing",
			    counts->lost_allocations);
	if (counts->lost_frees)
		wording_add(&caveats.items[caveats.count++],
			    "%" PRIu64 " free events were lost, so what was live then is uncertain",
			    counts->lost_frees);
	if (profile->incomplete)
		wording_add(&caveats.items[caveats.count++],
			    "the evidence is incomplete, so leaks may be missing");
	if (profile->origin.sample_interval)
		wording_add(&caveats.items[caveats.count++],
			    "the totals are estimates, from one sample in every %s allocated",
			    units_size((int64_t)profile->origin.sample_interval).text);
	if (profile->min_age && !profile_has_old_layout(profile))
		wording_add(&caveats.items[caveats.count++], "objects younger than %s are left out",
			    units_time(profile->min_age).text);
	return caveats;
}
