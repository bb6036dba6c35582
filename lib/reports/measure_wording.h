/* SPDX-License-Identifier: GPL-2.0 */
/* The words for a profile that is ranked by churn, and not by what is live. */
#pragma once

#include "wording.h"

struct measure_words {
	const char *noun; /* for one of the objects that it counts */
	const char *unit; /* the plural of that */
	const char *title; /* of a picture */
	const char *report; /* the heading of the text */
	/* These take the place of " live" after a weight, and of "live" after bytes and objects. */
	const char *after_weight, *after_tally;
	const char *nothing; /* the sentence for an empty report */
};

const struct measure_words *measure_words_of(const struct profile *profile);

/* Returns the title of a picture. */
struct wording wording_measure_title(const struct profile *profile);
/* "under 10 us", "12.1 ms" or "not freed". It is empty if the lifetime is unknown. */
struct wording wording_median(const struct lifetime *lifetime);
/* "usually 12.1 ms; 20 were not freed". In a difference it tells of both sides. */
struct wording wording_lifetime(const struct profile *profile, const struct row *row,
				enum audience audience);
