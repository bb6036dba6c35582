/* Puts numbers, verdicts and doubts into words. */
#include "wording.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "frame.h"
#include "util/base.h"
#include "util/units.h"

void phrase_add(struct phrase *phrase, const char *format, ...)
{
	size_t length = strlen(phrase->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(phrase->text + length, sizeof(phrase->text) - length, format, arguments);
	va_end(arguments);
}

static struct phrase spell_tally(const struct profile *profile, struct tally tally, bool signs)
{
	bool sizes = profile->origin.traits & ORIGIN_SIZES;
	struct phrase phrase = { "" };

	if (profile->origin.sample_interval)
		phrase_add(&phrase, "about ");
	if (sizes)
		phrase_add(&phrase, signs ? "%+" PRId64 " bytes" : "%" PRId64 " bytes",
			   tally.bytes);
	if (sizes && !(profile->origin.traits & ORIGIN_COUNTS))
		return phrase;
	phrase_add(&phrase, signs ? "%s%+" PRId64 " objects" : "%s%" PRId64 " objects",
		   sizes ? " in " : "", tally.objects);
	return phrase;
}

struct phrase explain_tally(const struct profile *profile, struct tally tally)
{
	return spell_tally(profile, tally, false);
}

struct phrase explain_live(const struct profile *profile, struct tally tally)
{
	return spell_tally(profile, tally, profile->difference);
}

struct phrase explain_weight(const struct profile *profile, int64_t weight)
{
	struct phrase phrase = { "" };

	if (profile->origin.traits & ORIGIN_SIZES)
		phrase_add(&phrase, "%s", units_size(weight).text);
	else
		phrase_add(&phrase, "%" PRId64 " objects", weight);
	return phrase;
}

struct phrase explain_each(const struct profile *profile, struct tally tally, uint64_t copies)
{
	int64_t weight = profile_weight(profile, tally), divisor = (int64_t)MAX(copies, 1);
	struct phrase phrase = { "" };

	if (profile->difference && weight > 0)
		phrase_add(&phrase, "+");
	/* A small leak must not be rounded down to nothing. */
	if (weight % divisor && weight / divisor < (int64_t)KIB && weight / divisor > -(int64_t)KIB)
		phrase_add(&phrase, "%.4g %s", (double)weight / (double)divisor,
			   profile->origin.traits & ORIGIN_SIZES ? "B" : "objects");
	else
		phrase_add(&phrase, "%s", explain_weight(profile, weight / divisor).text);
	return phrase;
}

struct phrase explain_space(const struct profile *profile, const struct space_total *space,
			    bool named)
{
	struct phrase phrase = { "" };

	if (named)
		phrase_add(&phrase, "%s: ", space_traits[space->kind].name);
	phrase_add(&phrase, "%s%s %s", profile->origin.sample_interval ? "about " : "",
		   explain_each(profile, space->certain, 0).text,
		   profile->difference ? "in all" : "live");
	if (!tally_empty(space->uncertain))
		phrase_add(&phrase, ", %s possibly freed",
			   explain_each(profile, space->uncertain, 0).text);
	return phrase;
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
	return profile->origin.traits & ORIGIN_VERDICTS && row->verdicts && !row->doubt;
}

static void add_growth(struct phrase *phrase, const struct profile *profile,
		       const struct evidence *evidence)
{
	phrase_add(phrase, "%s an hour",
		   explain_weight(profile, profile_weight(profile, evidence->per_hour)).text);
	if (profile->origin.traits & ORIGIN_SIZES && evidence->per_hour.objects)
		phrase_add(phrase, " (%" PRId64 " objects)", evidence->per_hour.objects);
	if (evidence->span)
		phrase_add(phrase, " for %s", units_time(evidence->span).text);
}

struct phrase explain_evidence(const struct profile *profile, const struct row *row)
{
	const struct evidence *evidence = &row->evidence;
	struct phrase phrase = { "" };

	if (row->verdicts & VERDICT_UNREACHABLE) {
		phrase_add(&phrase, "no pointer leads to them");
		if (!tally_empty(evidence->indirect))
			phrase_add(&phrase, " (%s only from other lost objects)",
				   explain_tally(profile, evidence->indirect).text);
		if (row->verdicts & VERDICT_GROWING)
			phrase_add(&phrase, "; growing, ");
	} else if (!(row->verdicts & VERDICT_GROWING)) {
		phrase_add(&phrase, "no sign of growth");
	}
	if (row->verdicts & VERDICT_GROWING)
		add_growth(&phrase, profile, evidence);
	if (evidence->oldest_age)
		phrase_add(&phrase, "; the oldest is about %s old",
			   units_time(evidence->oldest_age).text);
	if (evidence->usual_lifetime)
		phrase_add(&phrase, "; freed ones lived about %s",
			   units_time(evidence->usual_lifetime).text);
	return phrase;
}

static const struct {
	const char *name, *reason;
} doubts[DOUBTS] = {
	[DOUBT_NONE] = { "", "" },
	[DOUBT_LOSS] = { "loss", "they were live while frees were lost" },
	[DOUBT_UNTRACEABLE] = { "untraceable",
				"they were live during frees that the kernel could not show" },
	[DOUBT_UNSEEN] = { "unseen", "frees of this call site go unseen" },
	[DOUBT_EVICTED] = { "evicted",
			    "they were dropped at --max-memory, so later frees could not match" },
};

const char *doubt_name(enum doubt doubt)
{
	return doubts[doubt].name;
}

struct phrase explain_doubt(enum doubt doubt, const struct evidence *evidence)
{
	struct phrase phrase = { "" };

	phrase_add(&phrase, "%s", doubts[doubt].reason);
	if (doubt == DOUBT_UNSEEN && evidence && evidence->site_unseen)
		phrase_add(&phrase,
			   ": %" PRIu64 " of its %" PRIu64
			   " allocations had their address reused with no free",
			   evidence->site_unseen, evidence->site_allocations);
	return phrase;
}

const char *explain_detail(enum stack_detail detail)
{
	switch (detail) {
	case STACK_SITE_ONLY:
		return "no stack was taken, so these are grouped by call site or event";
	case STACK_ADAPTIVE:
		return "--stacks adaptive had switched off this busy call site's stacks";
	case STACK_OVERFLOW:
		return "these stacks did not fit in --max-memory, and are counted together";
	case STACK_FULL:
		break;
	}
	return NULL;
}

struct phrase explain_moment(const struct profile *profile)
{
	const struct origin *origin = &profile->origin;
	struct phrase phrase = { "" };

	if (profile->moment == MOMENT_END || profile->difference)
		return phrase;
	if (profile->moment == MOMENT_PEAK)
		phrase_add(&phrase, "at the peak of live memory");
	else if (profile->moment == MOMENT_PEAK_RSS)
		phrase_add(&phrase, "at the peak resident size of %s",
			   units_size((int64_t)profile->rss).text);
	if (origin->traits & (ORIGIN_TIMES | ORIGIN_CPU_TIMES) && profile->time >= origin->started)
		phrase_add(&phrase, "%s%s %safter the start", phrase.text[0] ? ", " : "",
			   units_time(profile->time - origin->started).text,
			   origin->traits & ORIGIN_CPU_TIMES ? "of CPU time " : "");
	return phrase;
}

struct phrase explain_title(const struct profile *profile)
{
	struct phrase moment = explain_moment(profile), phrase = { "" };

	if (profile->difference)
		phrase_add(&phrase, "Change in live memory");
	else if (moment.text[0])
		phrase_add(&phrase, "What was live %s", moment.text);
	else
		phrase_add(&phrase, "Memory that was not freed");
	return phrase;
}

struct caveats explain_caveats(const struct profile *profile)
{
	const struct counts *counts = &profile->counts;
	struct caveats caveats = { 0 };

	if (profile_is_blind(profile))
		phrase_add(&caveats.items[caveats.count++],
			   "no allocation was seen, so this report proves nothing");
	if (counts->lost_allocations)
		phrase_add(&caveats.items[caveats.count++],
			   "%" PRIu64 " allocation events were lost, so leaks may be missing",
			   counts->lost_allocations);
	if (counts->lost_frees)
		phrase_add(&caveats.items[caveats.count++],
			   "%" PRIu64 " free events were lost, so what was live then is uncertain",
			   counts->lost_frees);
	if (profile->incomplete)
		phrase_add(&caveats.items[caveats.count++],
			   "the evidence is incomplete, so leaks may be missing");
	if (profile->origin.sample_interval)
		phrase_add(&caveats.items[caveats.count++],
			   "the totals are estimates, from one sample in every %s allocated",
			   units_size((int64_t)profile->origin.sample_interval).text);
	if (profile->min_age && !profile_has_old_layout(profile))
		phrase_add(&caveats.items[caveats.count++], "objects younger than %s are left out",
			   units_time(profile->min_age).text);
	return caveats;
}
