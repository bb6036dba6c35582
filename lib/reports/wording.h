/* SPDX-License-Identifier: GPL-2.0 */
/* The words that every view shares. Only caveats and sides hold text from outside. */
#pragma once

#include "analysis/judgement.h"
#include "model/totals.h"

/* A wording is returned by value, for use in printf(). It is empty if there is nothing to say. */
struct wording {
	char text[320];
};

struct wording wording_make(const char *format, ...) __attribute__((format(printf, 1, 2)));
void wording_add(struct wording *wording, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* "6400 bytes in 100 objects", less what the origin does not know, and "about" if sampled. */
struct wording wording_tally(const struct profile *profile, struct tally tally);
/* As wording_tally(), but "1 object". Scripts read the listings, which keep the plural. */
struct wording wording_tally_in_sentence(const struct profile *profile, struct tally tally);
/* As wording_tally(), but with signs in a difference: "+6400 bytes in +100 objects". */
struct wording wording_live(const struct profile *profile, struct tally tally);
/* A rounded weight: "6.2 KB", or "100 objects" where there are no sizes. */
struct wording wording_weight(const struct profile *profile, int64_t weight);
/* Gives the weight of one of so many copies, where 0 counts as 1. A difference has its sign. */
struct wording wording_each(const struct profile *profile, struct tally tally, uint64_t copies);
/* Returns the unit of weights: "B", "objects" or "events". */
const char *wording_unit(const struct profile *profile);
/* "+6.2 KB" */
struct wording wording_change(int64_t bytes);
/* "6.2 KB in 1,000 objects" */
struct wording wording_rounded(const struct profile *profile, struct tally tally);
/* "8,000" */
struct wording wording_number(int64_t count);
/* "1 stack", "8,000 processes" */
struct wording wording_count(int64_t count, const char *noun);
/* "slab: 6.2 KB live, 128 B possibly freed"; the name only if `named`. */
struct wording wording_space(const struct profile *profile, const struct space_total *space,
			     bool named);

const char *verdict_name(enum verdict verdict);
/* Tells whether reports give this row a verdict. */
bool row_has_verdict(const struct profile *profile, const struct row *row);
bool profile_has_verdicts(const struct profile *profile);

/* Scripts parse the text report, whose rates are per hour. People get a unit that fits the run. */
enum audience {
	FOR_SCRIPTS,
	FOR_PEOPLE,
};

/* "94.0 KB a second", from growth that has gone on for `span`. */
struct wording wording_rate(const struct profile *profile, struct tally per_hour, uint64_t span,
			    enum audience audience);
/* Describes the evidence for the row's verdict. */
struct wording wording_evidence(const struct profile *profile, const struct row *row,
				enum audience audience);

/* Returns one word for programs to read, which is empty for UNCERTAINTY_NONE. */
const char *uncertainty_name(enum uncertainty uncertainty);
/* `evidence` may be NULL. */
struct wording wording_uncertainty(enum uncertainty uncertainty, const struct evidence *evidence);
/* Returns why a stack is not whole, or NULL if it is. */
const char *wording_detail(enum stack_detail detail);

/* "at the peak of live memory, 1.2 s after the start"; empty for the end. */
struct wording wording_moment(const struct profile *profile);
/* Returns the sentence for a profile in which nothing is live. */
const char *wording_nothing_live(const struct profile *profile);
/* Tells whether an exec has taken away live blocks, lost ones among them. */
bool wording_has_unjudged_exec(const struct profile *profile);
/* "server (pid 7) was killed by SIGSEGV". The name comes from outside. */
struct wording wording_ending(const struct ending *ending);
/* Returns the heading of a picture. */
struct wording wording_title(const struct profile *profile);

/* This goes with each group of pages that a census calls unreachable. */
#define PAGES_CAVEAT \
	"no pointer to these pages was found, which is no proof: an IOMMU can hide the only reference"

/* What limits the evidence as a whole. */
struct caveats {
	struct wording items[16];
	size_t count;
};

/* Appends a colon and the reasons why the evidence is incomplete, if any are known. */
void wording_add_missing(struct wording *wording, const struct profile *profile);
/* These two give a caveat each: what --only has done, and why the evidence is incomplete. */
struct wording wording_only(const struct profile *profile);
struct wording wording_incomplete(const struct profile *profile);
struct caveats wording_limits(const struct profile *profile);
/* Gives those limits, and then how a target ended, unless that was with status 0. */
struct caveats wording_caveats(const struct profile *profile);
/*
 * Tells why a gate has not passed. With `advice`, a second line of a reason may give the way out.
 */
struct caveats wording_gate(const struct judgement *judgement, bool advice);
/* Returns the end of a heading, such as "; the gate passed". It is empty if `gate` is NULL. */
const char *wording_gate_remark(const struct judgement *gate);
/* Says why some blocks may be harmless, and on a second line how to find out. */
const char *wording_excuse(enum excuse excuse);
/*
 * Describes one side: "before.json, ./server, gateway, 2026-12-25 03:50:38, 1.2 MB live". The text
 * comes from outside.
 */
struct wording wording_side(const struct profile *difference, bool after);
