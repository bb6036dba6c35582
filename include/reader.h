/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A reader of one file format. It returns either a stream of events, which a matcher turns into a
 * profile, or a profile that the file holds ready-made.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "error.h"
#include "event.h"
#include "profile.h"

struct dsos;

/* What a reader is given, and where it leaves its result. */
struct reading {
	const char *name; /* of the file, for messages */
	struct stack_table *stacks;
	const struct log *notes;
	struct dsos *dsos; /* to look up the programs that a file names; or NULL */

	/* A log of events calls this once, and then feeds the sink that it gets. */
	int (*begin)(struct reading *reading, const struct origin *origin, struct sink *sink,
		     struct error *error);
	uint64_t end_time; /* when watching ended, if the log tells; else 0 */

	/* Any other file sets this, and the caller owns it even after a failure. */
	struct profile *profile;

	/* The reasons from reading_lacks(), which the caller adds to the profile. */
	uint32_t missing;
};

/* Tells the user what the file lacks, in a note with printf()'s format, and keeps the reason. */
#define reading_lacks(reading, reason, ...) \
	((reading)->missing |= missing_bit(reason), log_printf((reading)->notes, __VA_ARGS__))

struct reader {
	const char *name; /* for --input-format */
	const char *summary;
	/* Tells whether a file that begins with these bytes, once decompressed, has this format. */
	bool (*recognise)(const char *head, size_t size);
	int (*read)(FILE *in, struct reading *reading, struct error *error);
};
