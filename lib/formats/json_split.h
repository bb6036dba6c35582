/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes the long arrays out of a JSON object as it is read, since a tree of JSON values takes 16
 * times the room of its text. Their items are kept compressed, and are parsed one at a time in
 * whatever order of arrays the caller needs. The rest of the object is parsed whole.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "codec/buffer.h"
#include "error.h"
#include "util/units.h"

#define JSON_SPLIT_LISTS 2
#define JSON_SPLIT_MAX_SIZE GIB
#define JSON_SPLIT_MAX_ITEMS 10000000

/* An array that is a member of the object. What is no object stays behind, in the root. */
struct json_list {
	const char *name;
	size_t count;

	/* The rest is private. */
	struct buffer packed, pending;
	uint64_t item_line; /* of the last item in `pending` */
	uint64_t root_line, lines; /* where it was taken out, and how many lines went with it */
};

/* The caller fills in the first five members. */
struct json_split {
	const char *name; /* of the file */
	struct error *error;
	size_t max_text; /* the limit for one item, for the rest, and for a run of blanks */
	size_t max_packed; /* the limit for one list */
	struct json_list lists[JSON_SPLIT_LISTS];
	json_t *root;
};

/* Release it even after a failure. */
int json_split_read(struct json_split *split, FILE *in);
void json_split_release(struct json_split *split);

/* A visitor returns 0 to go on; anything else ends the walk, and is its result. */
int json_split_visit(struct json_split *split, const struct json_list *list,
		     int (*visit)(void *context, const json_t *item), void *context);
