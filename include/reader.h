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

	bool incomplete; /* the file was cut short or damaged, and a note has said where */
};

struct reader {
	const char *name; /* for --input-format */
	const char *summary;
	/* Whether a file that begins with these bytes, once decompressed, is of this format. */
	bool (*recognise)(const char *head, size_t size);
	int (*read)(FILE *in, struct reading *reading, struct error *error);
};
