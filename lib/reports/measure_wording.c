// SPDX-License-Identifier: GPL-2.0
/* One table of words for each measure, and the sentences about lifetimes. */
#include "measure_wording.h"

#include <inttypes.h>
#include <string.h>

#include "util/clock.h"
#include "util/units.h"

#define ROUND_LIFETIME (10 * MICROSECOND)
_Static_assert(ROUND_LIFETIME > SHORTEST_LIFETIME, "the shortest lifetimes are not told apart");

static const struct measure_words words[MEASURES] = {
	[MEASURE_ALLOCATIONS] = { "allocation", "allocations", "allocations", "ALLOCATIONS", "",
				  "allocated", "No allocation was counted." },
	[MEASURE_ALLOCATED] = { "allocation", "allocations", "bytes allocated", "ALLOCATED BYTES",
				" allocated", "allocated", "No allocated byte was counted." },
	[MEASURE_TEMPORARY] = { "temporary allocation", "temporary allocations",
				"temporary allocations", "TEMPORARY ALLOCATIONS", "", "temporary",
				"No allocation was seen to be freed before its thread's next one." },
};

const struct measure_words *measure_words_of(const struct profile *profile)
{
	return &words[profile->measure];
}

struct wording wording_measure_title(const struct profile *profile)
{
	struct wording moment = wording_moment(profile);
	const char *title = measure_words_of(profile)->title;

	if (profile->difference)
		return wording_make("Change in %s", title);
	if (moment.text[0])
		return wording_make("All %s, as counted %s", title, moment.text);
	return wording_make("All %s, by stack", title);
}

struct wording wording_median(const struct lifetime *lifetime)
{
	if (!lifetime->freed)
		return wording_make("%s", lifetime->unfreed ? "not freed" : "");
	if (lifetime->median < ROUND_LIFETIME)
		return wording_make("under 10 us");
	return wording_make("%s", units_time(lifetime->median).text);
}

static struct wording number_for(const struct profile *profile, uint64_t count,
				 enum audience audience)
{
	struct wording wording =
		wording_make("%s", profile->origin.sample_interval ? "about " : "");

	if (audience == FOR_SCRIPTS)
		wording_add(&wording, "%" PRIu64, count);
	else
		wording_add(&wording, "%s", wording_number((int64_t)count).text);
	return wording;
}

struct wording wording_lifetime(const struct profile *profile, const struct row *row,
				enum audience audience)
{
	const struct lifetime *lifetime = &row->churn.lifetime;
	struct wording median = wording_median(lifetime), wording;
	struct wording earlier = wording_median(&row->churn_before.lifetime);

	if (!lifetime->freed)
		wording = median;
	else if (lifetime->unfreed > lifetime->freed)
		wording = wording_make("most were not freed; %s usually lived %s",
				       number_for(profile, lifetime->freed, audience).text,
				       median.text);
	else if (lifetime->unfreed && !profile->difference)
		wording = wording_make("usually %s; %s not freed", median.text,
				       number_for(profile, lifetime->unfreed, audience).text);
	else
		wording = wording_make("usually %s", median.text);
	if (wording.text[0] && earlier.text[0] && strcmp(earlier.text, median.text) != 0)
		wording_add(&wording, " (before: %s)", earlier.text);
	return wording;
}
