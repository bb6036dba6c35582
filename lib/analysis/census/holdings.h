/* SPDX-License-Identifier: GPL-2.0 */
/* Adds up the rows of a census by what holds them, and then by their types and sizes. */
#pragma once

#include "profile.h"

#define CONTENTS_KEPT 2

enum holding_kind {
	HOLDING_LOST,
	HOLDING_HELD,
	HOLDING_UNKNOWN, /* No path to these blocks was found, and they are not known to be lost. */
};

/* This is all that one root holds, or one group of lost heads with all that they point to. */
struct holding {
	enum holding_kind kind;
	/* This is the name of the root, or the label of the heads. */
	const char *name;
	/* If lost blocks have an excuse, they are only perhaps lost. */
	enum excuse excuse;
	struct tally live, before;
	struct tally heads;
	const char *head_text_sample;
	const struct row **rows;
	size_t row_count;
};

struct holdings {
	/* These are ordered by kind, and then from the largest to the smallest. */
	struct holding *items;
	size_t count, capacity;
	/* The rows of each holding lie together in this list of all rows. */
	const struct row **rows;
};

/* Takes a finished census, or a difference of two. Release the result even after a failure. */
int holdings_make(struct holdings *holdings, const struct profile *profile);
void holdings_release(struct holdings *holdings);

struct label_total {
	const char *label;
	struct tally live;
	const char *text_sample;
};

/* These are the blocks of one label, and perhaps the blocks of no known type that they hold. */
struct holding_part {
	struct label_total own;
	struct tally all;
	/* These are the largest of the labels that they hold. */
	struct label_total contents[CONTENTS_KEPT];
	size_t content_count;
	const struct row **rows;
	size_t row_count;
};

struct holding_parts {
	/* These are ordered from the largest to the smallest. */
	struct holding_part *items;
	size_t count, capacity;
	const struct row **rows;
};

enum part_rule {
	PARTS_BY_LABEL,
	/* A block of no known type counts for the nearest type on its path. */
	PARTS_BY_TYPE,
	/* This goes by label, and counts only the lost blocks that other lost blocks point to. */
	PARTS_BELOW_HEADS,
};

/* Splits some rows into parts. Release the result even after a failure. */
int holding_parts_make(struct holding_parts *parts, const struct row *const *rows, size_t count,
		       enum part_rule rule);
void holding_parts_release(struct holding_parts *parts);

/* Returns the name of a step of a path, where 0 is the innermost one. */
const char *holder_path_name(const struct stack *path, uint32_t step);
const char *holder_path_root(const struct stack *path);
