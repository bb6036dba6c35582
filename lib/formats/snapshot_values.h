/* SPDX-License-Identifier: GPL-2.0 */
/* The inside of the snapshot reader. */
#pragma once

#include "json_split.h"
#include "reader.h"
#include "snapshot_fields.h"
#include "util/hashmap.h"

struct snapshot_parser {
	struct reading *reading;
	struct profile *profile;
	struct error *error;
	struct json_split split;
	struct arena *scratch;
	struct module *modules;
	size_t module_count;
	struct frame **frames; /* the first ones, for which there was room */
	size_t frame_count, frame_capacity;
	size_t frames_end; /* the stack table's memory at which no more are taken */
	struct hashmap overflow_rows; /* by space, uncertainty and verdicts: the index + 1 */
	uint64_t folded_rows;
	const char *list; /* the top-level array being read, for messages; or NULL */
	size_t index;
};

/* Writes the message, and returns -EINVAL. */
int snapshot_reject(struct snapshot_parser *parser, const char *name, const char *fault);

/* Null counts as absent, which is what jq and others make of a missing member. */
const json_t *snapshot_member(const json_t *object, const char *name);
bool snapshot_number(const json_t *value, bool is_signed, uint64_t *number);
int snapshot_get_fields(struct snapshot_parser *parser, const json_t *object,
			const struct snapshot_field *fields, void *holder);
/* Reads an optional array of structs into `arena`. */
int snapshot_get_objects(struct snapshot_parser *parser, const json_t *object, const char *name,
			 const struct snapshot_field *fields, struct arena *arena, size_t size,
			 void **items, size_t *count);
