/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The lines of a text capture, without what terminals and Windows add to them.
 * It also counts the lines that a reader could not use, and tells the user.
 */
#pragma once

#include "reader.h"
#include "util/units.h"

#define LINES_MAX_LENGTH (16 * MIB)
/* A file with this much text from one record to the next is refused. */
#define LINES_MAX_UNKNOWN (64 * MIB)

/* Lines of one kind that were skipped. */
struct skipped_lines {
	uint64_t count;
	uint64_t first_number;
	char first_text[100];
};

/* Start with { in }, and end with lines_close(). */
struct lines {
	FILE *in;
	const char *text; /* never empty, and with no blanks at either end */
	size_t length;
	uint64_t number;
	uint64_t last_skipped; /* the number of the last line that was skipped, or 0 */
	bool unended; /* it is the last, and has no newline: it may be whole, or not */
	bool cut; /* a reader sets it if the text has ended in the middle of a record */
	bool has_records;

	/* The rest is private. */
	char *buffer;
	size_t start, end, capacity;
	char newline;
	bool drained, needs_scrubbing;
	int failure;
	uint64_t unknown_size;
	struct skipped_lines unknown, damaged;
};

/* Returns false at the end, or after a failure that lines_close() reports. */
bool lines_next(struct lines *lines);

/* Returns the raw lines that follow, as far as they happen to be in memory. */
const char *lines_peek(const struct lines *lines, size_t *size);
/* Steps over the first `count` of those lines, which take `size` bytes. */
void lines_pass(struct lines *lines, size_t size, uint64_t count);

/* Notes that this line begins a record. */
static inline void lines_count_record(struct lines *lines)
{
	lines->unknown_size = 0;
	lines->has_records = true;
}

/* Notes that this line does not belong to the format. */
void lines_skip(struct lines *lines);
/* Does the same for an earlier line. */
void lines_skip_earlier(struct lines *lines, uint64_t number, const char *text);
/* Notes that this line was a record, and that what it said is lost. */
void lines_damaged(struct lines *lines);

/*
 * Says what was left out, and returns the outcome of the whole reading. `err` is the reader's
 * own; -E2BIG (too deep a stack) and -EOVERFLOW (too large a total) get their messages here.
 */
int lines_close(struct lines *lines, int err, struct reading *reading, struct error *error);

/* Tells whether any of these lines is a record. */
bool lines_contain(const char *head, size_t size, bool (*is_record)(const char *text));
