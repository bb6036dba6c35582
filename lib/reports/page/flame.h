/* SPDX-License-Identifier: GPL-2.0 */
/* The boxes of a flame graph, for the SVG file and the HTML page, which share assets/flame.js. */
#pragma once

#include "analysis/owner.h"
#include "reports/folded_stacks.h"

/* What a colour means. flame.js knows these numbers. */
enum tone {
	TONE_ROOT,
	TONE_UNCERTAIN,
	TONE_PLAIN,
	TONE_SUSPECT, /* mostly growing or unreachable */
	TONE_CHANGE,
};

/* The numbers are weights. In a difference a stack is as wide as its larger side. */
struct box {
	uint32_t name, depth;
	enum tone tone;
	double start, width;
	double before, after, suspect;
};

/* Each box comes before those that it calls, and the first, if there is any, is the root. */
struct flame {
	const struct profile *profile;
	struct folded_stacks paths;
	struct box *boxes;
	size_t count, capacity;
	size_t *leaves; /* by row: the box that it ends in, or 0 if it weighs nothing */
};

/* Release the flame even after a failure. */
int flame_make(struct flame *flame, const struct profile *profile);
void flame_release(struct flame *flame);

/* Returns the colour as 0xRRGGBB. */
uint32_t flame_colour(const struct flame *flame, const struct box *box);
/* Returns one sentence on what the colours mean. */
const char *flame_legend(const struct profile *profile);

/* Tells whether a row is among the stacks of the data, which keep the order of their rows. */
static inline bool flame_lists(const struct row *row)
{
	return !tally_empty(row->live) || !tally_empty(row->before);
}

/* Prints the JSON object of the scripts. It adds the names of stacks that have no box. */
int flame_print_data(struct flame *flame, const struct owner_rules *rules, FILE *out);
