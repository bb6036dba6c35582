/*
 * A profile: what was live at one moment, by stack, and how good the evidence is.
 *
 * Whoever makes a profile fills it in, and then it is only read. It borrows its stacks from a
 * stack table, and shares nothing with the matcher, so another thread may report it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "origin.h"
#include "stack.h"

struct arena;

/* Signed, because a difference is a profile too. */
struct tally {
	int64_t bytes;
	int64_t objects;
};

/* Why objects may have been freed without our seeing it. */
enum uncertainty {
	UNCERTAINTY_NONE,
	UNCERTAINTY_LOSS, /* they were live while frees were lost */
	UNCERTAINTY_UNTRACEABLE, /* their call site's objects were freed in batches too long to show
				  */
	UNCERTAINTY_UNSEEN, /* their call site's addresses come back with no free in between */
	UNCERTAINTY_EVICTED, /* they were folded into totals at the memory cap, and match no more */
	UNCERTAINTIES
};

/* In rising order of strength. */
enum verdict {
	VERDICT_RETAINED = 1 << 0,
	VERDICT_GROWING = 1 << 1,
	VERDICT_UNREACHABLE = 1 << 2,
};

struct evidence {
	struct tally per_hour; /* growing: the rate */
	uint64_t span; /* growing: for how long it has been going on */
	uint64_t usual_lifetime; /* of the stack's freed objects; 0 if none was freed */
	uint64_t oldest_age; /* roughly, of its survivors */
	struct tally indirect; /* unreachable: the part that other lost objects point to */
	uint64_t site_allocations; /* UNCERTAINTY_UNSEEN: all that the call site allocated */
	uint64_t site_unseen; /* UNCERTAINTY_UNSEEN: how many of those were reused with no free */
};

/* The part of a row that threads of one name allocated. */
struct comm_total {
	const char *comm;
	struct tally live;
};

/* A stack has one row for each doubt among its objects, and one for the unreachable ones. */
struct row {
	const struct stack *stack;
	struct tally live; /* in a difference: after less before */
	struct tally before; /* only in a difference */
	struct tally allocated; /* ever, if known; on one of the stack's rows only */
	enum uncertainty uncertainty;
	uint32_t verdicts; /* 0 if the evidence allows none */
	struct evidence evidence;
	const struct comm_total *comm_totals; /* largest first, if they were asked for */
	size_t comm_total_count;
	const int64_t *series; /* the stack's live bytes over time (see the profile); or NULL */
};

struct object {
	const struct stack *stack;
	const struct comm *comm; /* or NULL */
	uint64_t time;
	uint64_t address;
	uint64_t size;
	uint32_t space;
	uint32_t pid, tid;
	enum uncertainty uncertainty;
	const void *payload; /* for the origin's print_payload; or NULL */
	uint32_t payload_size;
};

/* allocations = freed + replaced + evicted + ended + live, always. */
struct counts {
	uint64_t allocations; /* a range that is cut in two counts once more */
	uint64_t freed;
	uint64_t replaced; /* their address was given out again with no free */
	uint64_t evicted; /* folded into totals, or forgotten under --on-loss reclaim */
	uint64_t ended; /* gone with their address space */
	uint64_t live;

	uint64_t frees; /* all that were seen */
	uint64_t unmatched_frees;
	uint64_t lost_allocations;
	uint64_t lost_frees;
};

/* What one line of a suppression file kept out of the rows. */
struct suppressed {
	const char *pattern;
	bool built_in;
	struct tally matched;
};

enum moment {
	MOMENT_END,
	MOMENT_PEAK,
	MOMENT_PEAK_RSS,
	MOMENT_TIME,
};

struct profile {
	struct origin origin;
	enum moment moment;
	uint64_t time; /* the event time of that moment */
	uint64_t rss; /* the highest resident size up to then; 0 if unknown */
	uint64_t min_age; /* younger objects were left out */
	struct counts counts;
	bool difference;
	bool incomplete; /* evidence is missing in a way that the counts do not show */

	struct row *rows;
	size_t row_count, row_capacity;
	struct object *objects; /* oldest first, if they were asked for */
	size_t object_count, object_capacity;
	struct suppressed *suppressed;
	size_t suppressed_count;

	/* A row's series has this many points; point i is at started + (i + 1) * series_step. */
	size_t series_length;
	uint64_t series_step;

	struct arena *arena; /* owns shares, series, payloads and `suppressed` */
};

/* What a report needs beyond the rows of what is live. */
struct profile_request {
	bool dead_stacks; /* rows for stacks with nothing live, for the sake of `allocated` */
	/* Each of these costs a walk over all objects. */
	bool comm_totals;
	bool objects;
	uint64_t min_age; /* leave out younger objects */
};

struct profile *profile_new(const struct origin *origin);
void profile_free(struct profile *profile);

/* Appends a zeroed row, which is valid until the next one is added. NULL if memory runs out. */
struct row *profile_add_row(struct profile *profile, const struct stack *stack);

/*
 * Makes a profile fit to report: names its frames, and puts the rows in their one order, which
 * is by space, then certain before uncertain, then by verdict, weight and the frames' names.
 */
void profile_finish(struct profile *profile);

/* The order of a row's shares, for qsort(). */
int comm_total_compare(const void *left, const void *right);

/* What rows are ranked and drawn by: bytes, or objects if there are no sizes. */
static inline int64_t profile_weight(const struct profile *profile, struct tally tally)
{
	return profile->origin.traits & ORIGIN_SIZES ? tally.bytes : tally.objects;
}

/* Both wrap around, since a file may hold any number. */
static inline void tally_add(struct tally *sum, struct tally part)
{
	sum->bytes = (int64_t)((uint64_t)sum->bytes + (uint64_t)part.bytes);
	sum->objects = (int64_t)((uint64_t)sum->objects + (uint64_t)part.objects);
}

static inline void tally_subtract(struct tally *sum, struct tally part)
{
	sum->bytes = (int64_t)((uint64_t)sum->bytes - (uint64_t)part.bytes);
	sum->objects = (int64_t)((uint64_t)sum->objects - (uint64_t)part.objects);
}

static inline bool tally_empty(struct tally tally)
{
	return !tally.bytes && !tally.objects;
}
