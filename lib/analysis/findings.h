/* The rows of a profile that a person should look at, merged by the line of code that owns them. */
#pragma once

#include "judgement.h"
#include "owner.h"

enum finding_kind {
	FINDINGS_BLAMED, /* they failed the gate */
	FINDINGS_SUSPECT, /* growing or unreachable; in a difference, those that grew */
	FINDINGS_LIVE, /* there are none of the above, so these are all the certain rows */
};

struct finding {
	const struct row *row; /* the first of its rows in the profile's order */
	struct call owner; /* of that row */
	enum verdict verdict;
	struct tally live, per_hour, indirect, ended;
	uint64_t ended_processes; /* a lower bound */
	size_t stacks;
	int64_t weight; /* what it is ranked by */
};

/* Findings go by verdict, and then by size. What the kernel can reclaim comes last. */
struct findings {
	enum finding_kind kind;
	struct finding *items;
	size_t count, capacity;
};

/* `gate` is NULL, or the judgement of this profile. Release the findings even after a failure. */
int findings_make(struct findings *findings, const struct profile *profile,
		  const struct judgement *gate, const struct owner_rules *rules);
void findings_release(struct findings *findings);

/* Tells whether a row is counted in findings of a kind. */
bool findings_include(enum finding_kind kind, const struct profile *profile,
		      const struct judgement *gate, const struct row *row);
