/* SPDX-License-Identifier: GPL-2.0 */
/* An entry of one of valgrind's suppression files, of the kind Memcheck:Leak. */
#pragma once

#include "error.h"
#include "stack.h"

enum leak_kind {
	LEAK_DEFINITE = 1 << 0,
	LEAK_INDIRECT = 1 << 1,
	LEAK_POSSIBLE = 1 << 2,
	LEAK_REACHABLE = 1 << 3,
	LEAK_ALL = (1 << 4) - 1,
};

enum location_kind {
	LOCATION_ANY_CALLS, /* "..." */
	LOCATION_FUNCTION,
	LOCATION_OBJECT,
	LOCATION_SOURCE,
};

#define LOCATION_OFFSET " at 0x"
#define LOCATION_BUILD " of "

struct valgrind_location {
	enum location_kind kind;
	char *pattern; /* for fnmatch() */
	size_t literal_length; /* the length of the pattern's start that has no wildcard */
	uint32_t line; /* of a source file; or 0 for any */
	/* The rest is our own addition: "fun:NAME in ^FILE$", and "obj:PATH at OFFSET of BUILD". */
	char *file; /* a pattern for the name of the program or library; or NULL */
	uint64_t offset; /* or 0 for any */
	char *build_id; /* or NULL */
};

struct valgrind_entry {
	char *label; /* its name and its place, for reports */
	uint32_t kinds;
	struct valgrind_location *locations; /* innermost first */
	size_t count, capacity;
};

/* valgrind_read.c */

/* Start with { file }. Its other members are private. */
struct valgrind_reader {
	const char *file;
	enum {
		VALGRIND_OUTSIDE,
		VALGRIND_AT_NAME,
		VALGRIND_AT_TOOL,
		VALGRIND_AT_KINDS,
		VALGRIND_IN_STACK,
		VALGRIND_IN_OTHER_ENTRY,
	} state;
	size_t opened; /* the number of the entry's first line */
	struct valgrind_entry entry;
};

/* Tells whether a trimmed line is for valgrind_read_line(). */
bool valgrind_wants_line(const struct valgrind_reader *reader, const char *line);
/* Returns 1 if the line completes an entry, which the caller then owns; or 0; or -errno. */
int valgrind_read_line(struct valgrind_reader *reader, char *line, size_t number,
		       struct valgrind_entry *complete, struct error *error);
/* Releases the reader. Returns `err`, or else a failure if the file has ended inside an entry. */
int valgrind_read_end(struct valgrind_reader *reader, int err, struct error *error);
void valgrind_entry_release(struct valgrind_entry *entry);

/* valgrind_match.c */

enum valgrind_match {
	VALGRIND_NO_MATCH,
	/*
	 * The entry names malloc, and the stack has realloc. valgrind shows realloc(NULL, size) as
	 * malloc, and a stack does not tell what was passed.
	 */
	VALGRIND_MATCH_IF_NEW,
	VALGRIND_MATCH,
};

/* Takes a stack that has been named. */
enum valgrind_match valgrind_entry_match(const struct valgrind_entry *entry,
					 const struct stack *stack);
