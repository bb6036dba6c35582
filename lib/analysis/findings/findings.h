/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The rows of a profile that a person should look at. A finding is what one root holds; or else
 * what one line of the user's has allocated, with the lost blocks that those hold.
 */
#pragma once

#include "analysis/judgement.h"
#include "analysis/owner.h"

enum finding_kind {
	FINDINGS_BLAMED, /* they failed the gate */
	FINDINGS_SUSPECT, /* growing or unreachable; in a difference, those that grew */
	FINDINGS_LIVE, /* there are none of the above, so these are all the certain rows */
};

struct finding_row {
	const struct row *row;
	const struct row *head; /* of the lost structure that it is part of; or else `row` */
	const struct stack *shown; /* the stack that stands for it */
	struct finding_row *next;
};

struct finding {
	/* The leading row is the one nearest to the root, or else the first in the profile's order.
	 */
	const struct row *row;
	struct call owner; /* the first of that row's user_calls */
	const char *root; /* that holds it; or NULL */
	struct call container; /* tells it from the other findings of a root that is no variable */
	enum verdict verdict;
	struct tally live, per_hour, indirect, ended;
	uint64_t ended_processes; /* a lower bound */
	size_t stacks;
	int64_t weight; /* what it is ranked by */
	struct finding_row *rows, *last_row;
};

/* Findings go by verdict, and then by size. What the kernel can reclaim comes last. */
struct findings {
	enum finding_kind kind;
	struct finding *items;
	size_t count, capacity;
	struct finding_row *rows; /* the room for the lists of all findings */
};

/* `gate` is NULL, or the judgement of this profile. Release the findings even after a failure. */
int findings_make(struct findings *findings, const struct profile *profile,
		  const struct judgement *gate, const struct owner_rules *rules);
void findings_release(struct findings *findings);

/* Tells whether other lost objects point to all of its objects. */
static inline bool finding_is_indirect(const struct finding *finding)
{
	return finding->indirect.objects && finding->indirect.objects == finding->live.objects;
}

/* Tells whether a row is counted in findings of a kind. */
bool findings_include(enum finding_kind kind, const struct profile *profile,
		      const struct judgement *gate, const struct row *row);
