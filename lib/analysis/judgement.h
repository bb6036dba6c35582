/* SPDX-License-Identifier: GPL-2.0 */
/* What a gate makes of a profile. */
#pragma once

#include "profile.h"

struct gate_rule {
	int64_t limit; /* in bytes; 0 is also exceeded by any object */
	enum verdict verdict; /* the weakest verdict that counts */
};

/* A sampled stack needs about so many samples to be found growing. */
#define INTERVALS_TO_GROW 16

enum gate_outcome {
	GATE_PASSED,
	GATE_FAILED,
	GATE_UNSETTLED,
};

/* Why a leak may be in no row at all. */
enum gate_obstacle {
	OBSTACLE_NONE,
	OBSTACLE_NO_MATCH, /* a pattern of --only matched no allocation */
	OBSTACLE_BLIND, /* no allocation was seen */
	OBSTACLE_LOSS, /* allocation events were lost */
	OBSTACLE_INCOMPLETE, /* the profile has the reasons */
	OBSTACLE_UNSCANNED, /* the gate is on unreachable objects, and some were not scanned */
	/* The gate is on growth, and memory grows that no stack explains. */
	OBSTACLE_UNTRACED_GROWTH,
};

struct judgement {
	const struct profile *profile;
	struct gate_rule rule;
	enum gate_outcome outcome;
	/* This is empty except for the spaces that are over the limit, or if unsettled may be. */
	struct tally over[SPACE_KINDS];
	enum gate_obstacle obstacle;
	const char *unmatched; /* the first pattern behind OBSTACLE_NO_MATCH */
};

/* Takes a finished profile, or a difference. */
struct judgement profile_judge(const struct profile *profile, struct gate_rule rule);

/* Under sampling, returns the size of a leak that may have passed the gate unseen; or else 0. */
int64_t judgement_unseen_bytes(const struct judgement *judgement);

/* Tells whether a row of the judged profile is one of those that failed the gate. */
bool judgement_blames(const struct judgement *judgement, const struct row *row);
